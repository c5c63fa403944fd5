//! The field-facts generator and other chores.

fn main() {}
