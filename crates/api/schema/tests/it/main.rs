//! The codecs, by example and by seeded property.

mod decoding;
mod properties;
mod yaml;
