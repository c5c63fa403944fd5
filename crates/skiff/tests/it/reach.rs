//! The commands reach every cluster that kubectl reaches.
