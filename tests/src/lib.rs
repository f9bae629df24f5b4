//! Whole-system tests and their support code
