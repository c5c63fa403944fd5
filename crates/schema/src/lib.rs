//! Field facts, decoding and the JSON, YAML and protobuf codecs.
