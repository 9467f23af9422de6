//! Every page of the book as a doc comment, so that its snippets are doctests.

include!(concat!(env!("OUT_DIR"), "/pages.rs"));
