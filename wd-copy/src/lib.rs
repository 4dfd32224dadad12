//! Chunked, pipelined copies.
