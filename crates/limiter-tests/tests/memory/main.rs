//! Everything that needs no server, through the facade, in one binary.

mod contract;
