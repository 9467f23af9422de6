//! Only tests: a package of their own keeps their dependencies out of the examples' build.
