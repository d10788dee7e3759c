//! Writes a halo exchange in each text format, with lines shaped like those of real recordings.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::Path;

const RANKS: u64 = 256;
const OFFSETS: [u64; 4] = [1, 16, RANKS - 16, RANKS - 1];

/// Writes a trace of about this many megabytes into a folder.
pub(crate) type Writer = fn(&Path, u64) -> io::Result<()>;

fn create(folder: &Path, name: &str) -> io::Result<BufWriter<File>> {
    File::create(folder.join(name)).map(BufWriter::new)
}

/// A stand-in for recorded times, between 1,000 and 33,767.
fn noise(seed: u64) -> u64 {
    1000 + (seed.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 49)
}

fn peers(rank: u64) -> [u64; 4] {
    OFFSETS.map(|offset| (rank + offset) % RANKS)
}

pub(crate) fn gasnet(folder: &Path, megabytes: u64) -> io::Result<()> {
    for rank in 0..RANKS {
        let mut out = create(folder, &format!("trace-{rank}"))?;
        writeln!(out, "{rank}> Program ./halo (pid=1) starting on n{rank} at: noon")?;
        writeln!(out, "{rank}> gasnet_nodes(): {RANKS}")?;
        let mut clock = 0;
        let mut event = |text: std::fmt::Arguments| {
            clock += noise(clock + rank) / 200;
            let (seconds, micro) = (clock / 1_000_000, clock % 1_000_000);
            writeln!(out, "{rank} {seconds}.{micro:06}s> [halo.c:56] {text}")
        };
        for _ in 0..megabytes * 1_000_000 / RANKS / 630 {
            for peer in peers(rank) {
                event(format_args!("(P) PUT_NBI_BULK: sz =   1024,  node = {peer}"))?;
            }
            event(format_args!("(S) WAIT_SYNCNBI_PUTS: waittime =  3.552us"))?;
            event(format_args!("(G) GET: sz =      8,  node = 0"))?;
            event(format_args!("(B) BARRIER_NOTIFY(team=GASNET_TEAM_ALL,id=0,flags=1)"))?;
            event(format_args!("(B) BARRIER_NOTIFYWAIT: notify-wait interval =  3.018us"))?;
            event(format_args!("(B) BARRIER_WAIT: waittime =  4.169us"))?;
        }
        writeln!(out, "{rank}> Total application run time: {:.6}s", clock as f64 / 1e6)?;
        out.flush()?;
    }
    Ok(())
}

pub(crate) fn simgrid(folder: &Path, megabytes: u64) -> io::Result<()> {
    for rank in 0..RANKS {
        let mut out = create(folder, &format!("rank-{rank}.txt"))?;
        writeln!(out, "{rank} init")?;
        for step in 0..megabytes * 1_000_000 / RANKS / 430 {
            for (tag, peer) in (1100..).zip(peers(rank).into_iter().rev()) {
                writeln!(out, "{rank} irecv {peer} {tag} 4096 0")?;
            }
            for (tag, peer) in (1100..).zip(peers(rank)) {
                writeln!(out, "{rank} compute {}", noise(step + tag + rank))?;
                writeln!(out, "{rank} send {peer} {tag} 1024 0")?;
            }
            for (tag, peer) in (1100..).zip(peers(rank).into_iter().rev()) {
                writeln!(out, "{rank} compute {}", noise(step * tag + rank))?;
                writeln!(out, "{rank} wait {peer} {rank} {tag}")?;
            }
            if step % 8 == 0 {
                writeln!(out, "{rank} allreduce 1 0 0")?;
            }
        }
        writeln!(out, "{rank} finalize")?;
        out.flush()?;
    }
    Ok(())
}

pub(crate) fn vef(folder: &Path, megabytes: u64) -> io::Result<()> {
    let steps = megabytes * 1_000_000 / RANKS / 66;
    let mut out = create(folder, "halo.vef")?;
    writeln!(out, "VEF3 {RANKS} {} 0 0 0 0 1000", 2 * steps * RANKS)?;
    let id = |step: u64, rank: u64| 2 * (step * RANKS + rank % RANKS);
    for step in 0..steps {
        for rank in 0..RANKS {
            let (send, peer) = (id(step, rank), peers(rank)[step as usize % 4]);
            write!(out, "{send} {rank} {peer} 8192 ")?;
            match step.checked_sub(1) {
                None => writeln!(out, "4 100 -1")?,
                Some(last) => {
                    let awaited = id(last, rank + RANKS - OFFSETS[last as usize % 4]);
                    writeln!(out, "6 {} {awaited}", noise(send))?;
                }
            }
            writeln!(out, "{} {rank} {rank} 0 1 {} {send}", send + 1, noise(send + 1))?;
        }
    }
    out.flush()
}

pub(crate) fn goal(folder: &Path, megabytes: u64) -> io::Result<()> {
    let mut out = create(folder, "halo.goal")?;
    writeln!(out, "num_ranks {RANKS}")?;
    for rank in 0..RANKS {
        writeln!(out, "\nrank {rank} {{\nl1: calc 100")?;
        for step in 0..megabytes * 1_000_000 / RANKS / 180 {
            let (before, turn) = (3 * step + 1, step as usize % 4);
            let [send, recv, calc] = [before + 1, before + 2, before + 3];
            let (to, from) = (peers(rank)[turn], peers(rank)[3 - turn]);
            writeln!(out, "l{send}: send 8192b to {to} tag 1100\nl{send} requires l{before}")?;
            writeln!(out, "l{recv}: recv 8192b from {from} tag 1100\nl{recv} requires l{send}")?;
            writeln!(out, "l{calc}: calc {}\nl{calc} requires l{recv}", noise(calc + rank))?;
        }
        writeln!(out, "}}")?;
    }
    out.flush()
}
