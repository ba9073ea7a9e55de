//! The memory routines that the compiler expects of a C library. Volatile access keeps it from compiling each loop
//! into a call to itself.

#[unsafe(no_mangle)]
unsafe extern "C" fn memset(dest: *mut u8, byte: i32, len: usize) -> *mut u8 {
    for offset in 0..len {
        // SAFETY: C's contract makes `dest` writable for `len` bytes.
        unsafe { dest.add(offset).write_volatile(byte as u8) };
    }
    dest
}

#[unsafe(no_mangle)]
unsafe extern "C" fn memmove(dest: *mut u8, source: *const u8, len: usize) -> *mut u8 {
    for step in 0..len {
        let offset = if dest.cast_const() < source {
            step
        } else {
            len - 1 - step
        };
        // SAFETY: C's contract makes both valid for `len` bytes, and the order reads each byte before it is replaced.
        unsafe {
            dest.add(offset)
                .write_volatile(source.add(offset).read_volatile())
        };
    }
    dest
}

#[unsafe(no_mangle)]
unsafe extern "C" fn memcmp(left: *const u8, right: *const u8, len: usize) -> i32 {
    // SAFETY: C's contract makes both readable for `len` bytes.
    let difference = |at| unsafe {
        i32::from(left.add(at).read_volatile()) - i32::from(right.add(at).read_volatile())
    };
    (0..len)
        .map(difference)
        .find(|&difference| difference != 0)
        .unwrap_or(0)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn bcmp(left: *const u8, right: *const u8, len: usize) -> i32 {
    // SAFETY: bcmp's contract is memcmp's.
    unsafe { memcmp(left, right, len) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn memcpy(dest: *mut u8, source: *const u8, len: usize) -> *mut u8 {
    // SAFETY: memcpy's contract is memmove's and more.
    unsafe { memmove(dest, source, len) }
}
