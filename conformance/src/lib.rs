//! redial's conformance suite, fault server and command-line program.
