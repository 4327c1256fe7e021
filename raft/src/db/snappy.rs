//! Lets the prebuilt RocksDB link against the Snappy that `librocksdb-sys` compiles.
//!
//! It calls `snappy::Compress(Source*, Sink*)`, and in that Snappy the function has a third
//! argument with a default. Tidemark never chooses Snappy, but the linker cannot know.

use std::ffi::{c_int, c_void};

#[repr(C)]
struct CompressionOptions {
    level: c_int,
}

unsafe extern "C" {
    #[link_name = "_ZN6snappy8CompressEPNS_6SourceEPNS_4SinkENS_18CompressionOptionsE"]
    fn compress_with(source: *mut c_void, sink: *mut c_void, options: CompressionOptions) -> usize;
}

#[unsafe(export_name = "_ZN6snappy8CompressEPNS_6SourceEPNS_4SinkE")]
unsafe extern "C" fn compress(source: *mut c_void, sink: *mut c_void) -> usize {
    // SAFETY: the two functions ask the same of their pointers.
    unsafe { compress_with(source, sink, CompressionOptions { level: 1 }) }
}
