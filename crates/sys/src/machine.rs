//! Calls about the machine itself, real or virtual.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;

use nix::errno::Errno;

const RNDADDENTROPY: libc::Ioctl = 0x4008_5203;
const RNDRESEEDCRNG: libc::Ioctl = 0x5207;

/// Mixes `seed` into the kernel's random generator, and has it take effect at once.
pub fn reseed(seed: [u8; 32]) -> io::Result<()> {
    #[repr(C)]
    struct Entropy {
        bits: libc::c_int,
        length: libc::c_int,
        bytes: [u8; 32],
    }
    let device = File::open("/dev/urandom")?;
    let entropy = Entropy { bits: 256, length: 32, bytes: seed };
    // SAFETY: `Entropy` is a `rand_pool_info` followed by the `length` bytes that it announces.
    Errno::result(unsafe { libc::ioctl(device.as_raw_fd(), RNDADDENTROPY, &entropy) })?;
    // SAFETY: this request takes no argument.
    Errno::result(unsafe { libc::ioctl(device.as_raw_fd(), RNDRESEEDCRNG) })?;
    Ok(())
}

/// Whether this machine's own processor is QEMU's emulation of one.
pub fn is_emulated() -> bool {
    #[cfg(target_arch = "x86_64")]
    {
        let vendor = std::arch::x86_64::__cpuid(0x4000_0000);
        [vendor.ebx, vendor.ecx, vendor.edx].map(u32::to_le_bytes).concat() == b"TCGTCGTCGTCG"
    }
    #[cfg(not(target_arch = "x86_64"))]
    false
}
