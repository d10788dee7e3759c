//! A real DUMPI recording, and made-up ones with the calls that it lacks.

use tracewind_workload::Rank;

use crate::*;

#[derive(Clone, Copy)]
enum Field<'a> {
    Byte(u8),
    Id(u16),
    Int(i32),
    List(&'a [i32]),
    /// Source, tag, and whether it was cancelled.
    Statuses(&'a [(i32, i32, bool)]),
}
use Field::*;

const WORLD: Field = Id(2);
const DOUBLE: Field = Id(14);

/// One rank's records. Each call takes 5 us.
#[derive(Default)]
struct Recorder {
    body: Vec<u8>,
    nanoseconds: u64,
    thread: u16,
}

impl Recorder {
    fn call(&mut self, id: u16, fields: &[Field]) {
        self.body.extend(id.to_be_bytes());
        self.body.push(0x40 | 0x08 | 3);
        self.body.extend(self.thread.to_be_bytes());
        for time in [self.nanoseconds, self.nanoseconds + 5000] {
            self.body.extend(((time / 1_000_000_000) as u16).to_be_bytes());
            self.body.extend(((time % 1_000_000_000) as u32).to_be_bytes());
        }
        self.nanoseconds += 5000;
        fields.iter().for_each(|&field| self.field(field));
    }

    fn field(&mut self, field: Field) {
        match field {
            Byte(value) => self.body.push(value),
            Id(value) => self.body.extend(value.to_be_bytes()),
            Int(value) => self.body.extend(value.to_be_bytes()),
            List(values) => {
                self.field(Int(values.len() as i32));
                values.iter().for_each(|&value| self.field(Int(value)));
            }
            Statuses(statuses) => {
                self.field(Int(statuses.len() as i32));
                for &(source, tag, cancelled) in statuses {
                    [Int(0), Int(source), Byte(cancelled.into()), Byte(0), Int(tag)]
                        .into_iter()
                        .for_each(|field| self.field(field));
                }
            }
        }
    }

    fn send(&mut self, count: i32, datatype: Field, to: i32, comm: Field) {
        self.call(0, &[Int(count), datatype, Int(to), Int(0), comm]);
    }

    fn recv(&mut self, from: i32, comm: Field) {
        self.call(1, &[Int(1), DOUBLE, Int(from), Int(0), comm, Statuses(&[])]);
    }

    fn barrier(&mut self, comm: u16) {
        self.call(52, &[Id(comm)]);
    }
}

fn record(ranks: i32, program: impl Fn(i32, &mut Recorder)) -> Result<Workload, LoadError> {
    let magic = b"\xff\xaa\xddDUMPI";
    let file = |rank| {
        let mut recorder = Recorder::default();
        recorder.call(124, &[List(&[])]);
        program(rank, &mut recorder);
        recorder.call(125, &[]);
        // A header with empty names and arrays, the two clock offsets, the records, the index.
        let mut bytes = [
            &magic[..],
            &[13, 0, 0],
            &[0; 20],
            &[0; 8],
            &recorder.body,
            &293u16.to_be_bytes(),
            magic,
        ]
        .concat();
        bytes.extend([0, 0, 0, 8, 31, 0, 0].into_iter().flat_map(u64::to_be_bytes));
        (format!("run-{rank:04}.bin"), bytes)
    };
    open(folder(&(0..ranks).map(file).collect::<Vec<_>>()).path())
}

/// The members of each barrier that `rank` enters.
fn barriers(workload: &Workload, rank: usize) -> Vec<Vec<u32>> {
    let calls = workload.programs()[rank].ops.iter().filter_map(|op| match op {
        Op::Collective { id, .. } => Some(&workload.collectives()[id.index()]),
        _ => None,
    });
    let barriers = calls.filter(|call| call.kind.name() == "barrier");
    barriers
        .map(|call| workload.members(call.comm).iter().map(|&Rank(rank)| rank).collect())
        .collect()
}

#[test]
fn the_real_recording_has_the_sends_that_dumpi2ascii_prints() {
    let workload = open(&fixture("dumpi/calls-4")).unwrap();
    let summary = workload.summary();
    // 26 plain sends, and per rank a Sendrecv of 64 floats and two starts of 77 ints.
    assert_eq!(
        (summary.p2p_messages, summary.p2p_bytes),
        (26 + 4 * 3, 675_356 + 4 * (256 + 2 * 308))
    );
    assert!(summary.assumed.is_empty(), "the statuses name every wildcard's sender");
}

#[test]
fn any_of_its_files_leads_to_the_whole_run() {
    let files = files_of("dumpi/calls-4");
    for kept in [&files[..], &files[..4]] {
        let folder = folder(kept);
        for (name, _) in kept {
            assert_eq!(open(&folder.path().join(name)).unwrap().ranks(), 4);
        }
    }
    refused(open(folder(&files[1..]).path()), &["rank 0 of 4", "missing"]);
    refused(open(folder(&files[..3]).path()), &["4 ranks", "files of 3"]);
}

#[test]
fn communicators_are_rebuilt_from_the_calls_that_make_them() {
    let workload = record(6, |rank, mpi| {
        mpi.call(86, &[WORLD, Int(rank % 2), Int(-rank), Id(4)]);
        mpi.call(84, &[Id(4), Id(5)]);
        mpi.barrier(5);
        mpi.call(87, &[Id(4)]);
        // The freed handle is used again, for a 2 x 3 grid, and then its rows and columns.
        mpi.call(99, &[WORLD, Int(2), List(&[2, 3]), List(&[0, 0]), Int(0), Id(4)]);
        for kept in [[0, 1], [1, 0]] {
            mpi.call(111, &[Int(2), Id(4), List(&kept), Id(6)]);
            mpi.barrier(6);
        }
        mpi.call(72, &[WORLD, Id(7)]);
        mpi.call(78, &[Id(7), Int(1), Int(1), List(&[5, 0, -2]), Id(8)]);
        mpi.call(77, &[Id(7), Int(4), List(&[1, 2, 3, 4]), Id(9)]);
        mpi.call(73, &[Id(8), Id(9), Id(8)]);
        let is_member = rank % 2 == 1 || rank == 0;
        mpi.call(85, &[WORLD, Id(8), Id(if is_member { 9 } else { 1 })]);
        if is_member {
            mpi.barrier(9);
        }
        mpi.barrier(3);
    });
    assert_eq!(
        barriers(&workload.unwrap(), 3),
        [&[5, 3, 1][..], &[3, 4, 5], &[0, 3], &[5, 3, 1, 0], &[3]]
    );
}

#[test]
fn a_reused_type_id_has_its_latest_size() {
    let workload = record(1, |_, mpi| {
        mpi.call(36, &[Int(3), Int(5), Int(9), DOUBLE, Id(28)]);
        mpi.send(2, Id(28), 0, WORLD);
        mpi.call(35, &[Int(1 << 20), Id(28), Id(28)]);
        mpi.send(100, Id(28), 0, WORLD);
        mpi.send(1, DOUBLE, -2, WORLD);
        mpi.recv(-2, WORLD);
    });
    assert_eq!(outline(&workload.unwrap(), 0), format!("s0:240 s0:{}", 12_000u64 << 20));
}

#[test]
fn statuses_decide_wildcards_and_cancellations_and_failed_polls_fold() {
    let workload = record(3, |rank, mpi| {
        if rank > 0 {
            mpi.nanoseconds += 1000 * rank as u64;
            return mpi.send(rank, DOUBLE, 0, WORLD);
        }
        for request in 2..5 {
            mpi.call(12, &[Int(9), DOUBLE, Int(-1), Int(-1), WORLD, Int(request)]);
        }
        for _ in 0..10_000 {
            mpi.call(14, &[Int(2), Int(0), Statuses(&[])]);
            mpi.nanoseconds += 200;
        }
        mpi.call(17, &[Int(2), List(&[1, 2]), Int(1), Int(1), Statuses(&[(2, 0, false)])]);
        mpi.call(24, &[Int(3)]);
        mpi.call(24, &[Int(4)]);
        mpi.nanoseconds += 70;
        mpi.call(
            20,
            &[
                Int(2),
                List(&[3, 4]),
                Int(2),
                List(&[1, 0]),
                Statuses(&[(1, 0, false), (-1, -1, true)]),
            ],
        );
    });
    assert_eq!(outline(&workload.unwrap(), 0), "ir2 ir1 w0 c70 w1");
}

#[test]
fn an_epoch_of_a_window_orders_origin_and_target() {
    let workload = record(2, |rank, mpi| {
        mpi.call(145, &[Int(64), Int(1), Id(0), WORLD, Id(2)]);
        mpi.call(72, &[WORLD, Id(7)]);
        mpi.call(76, &[Id(7), Int(1), List(&[1 - rank]), Id(8)]);
        mpi.call(if rank == 0 { 151 } else { 150 }, &[Id(8), Byte(0), Id(2)]);
        if rank == 0 {
            mpi.call(143, &[Int(4), DOUBLE, Int(1), Int(0), Int(4), DOUBLE, Id(2)]);
        }
        mpi.call(if rank == 0 { 144 } else { 154 }, &[Id(2)]);
    })
    .unwrap();
    assert_eq!(outline(&workload, 0), "barrier watch1 iPut1:32 w2 ActiveMessage1:0");
    assert_eq!(outline(&workload, 1), "barrier ActiveMessage0:0 watch0");
}

#[test]
fn what_cannot_be_replayed_is_refused_with_its_record() {
    let joined = record(1, |_, mpi| mpi.call(91, &[WORLD, Int(0), WORLD, Int(5), Int(0), Id(4)]));
    assert!(!refused(joined, &["run-0000.bin", "record 2", "no rank 5"]));
    assert!(!refused(record(1, |_, mpi| mpi.barrier(9)), &["record 2", "communicator 9"]));
    let alone = record(2, |rank, mpi| (rank..1).for_each(|_| mpi.call(84, &[WORLD, Id(4)])));
    assert!(refused(alone, &["run-0000.bin, record 2", "never enters"]));
}

#[test]
fn mpichs_null_process_is_told_from_the_wildcard() {
    let shift = record(2, |rank, mpi| {
        mpi.send(1, DOUBLE, [1, -1][rank as usize], WORLD);
        mpi.recv(rank - 1, WORLD);
    });
    assert_eq!([0, 1].map(|rank| outline(shift.as_ref().unwrap(), rank)), ["s1:8", "r0"]);
}

fn case(name: &str) -> Result<Workload, LoadError> {
    open(&fixture(&format!("dumpi/{name}.tar.zst")))
}

#[test]
fn work_between_polls_is_kept() {
    // 5,000 pieces of 20 us.
    assert!(computed(&case("overlap").unwrap(), 0) >= Time::from_ns(100_000_000));
    for (gap, succeeds, kept) in [(1_000, true, 100_000), (200, false, 20_000), (200, true, 0)] {
        let workload = record(2, |rank, mpi| {
            if rank == 1 {
                return mpi.send(1, DOUBLE, 0, WORLD);
            }
            mpi.call(12, &[Int(9), DOUBLE, Int(1), Int(0), WORLD, Int(2)]);
            for _ in 0..100 {
                mpi.call(14, &[Int(2), Int(0), Statuses(&[])]);
                mpi.nanoseconds += gap;
            }
            mpi.call(14, &[Int(2), Int(succeeds.into()), Statuses(&[])]);
        });
        assert_eq!(computed(&workload.unwrap(), 0), Time::from_ns(kept), "{gap} ns");
    }
}

#[test]
fn what_dumpi_does_not_record_of_mpi_3_is_told() {
    refused(case("split_type"), &["MPI_Comm_split_type"]);
    assert!(assumes(&case("ialltoall").unwrap(), "no recorded call made a request"));
    let sized = case("struct").unwrap();
    assert!(outline(&sized, 0).contains("s1:1600 ") && assumes(&sized, "reused datatype"));

    // All these ranks are on one host.
    let shared = |size| {
        record(3, |rank, mpi| {
            mpi.call(82, &[Id(4), Int(rank)]);
            mpi.call(81, &[Id(4), Int(size)]);
            mpi.barrier(4);
        })
    };
    assert_eq!(barriers(&shared(3).unwrap(), 1), [[0, 1, 2]]);
    refused(shared(2), &["communicator 4"]);
    let reused = record(1, |_, mpi| {
        mpi.call(84, &[WORLD, Id(4)]);
        mpi.call(87, &[Id(4)]);
        mpi.barrier(4);
    });
    refused(reused, &["communicator 4"]);
}

#[test]
fn a_probe_waits_for_its_message() {
    let workload = record(2, |rank, mpi| {
        if rank == 1 {
            return (0..2).for_each(|_| mpi.send(1, DOUBLE, 0, WORLD));
        }
        (0..2).for_each(|_| mpi.call(23, &[Int(-1), Int(-1), WORLD, Statuses(&[(1, 0, false)])]));
        mpi.nanoseconds += 70;
        (0..2).for_each(|_| mpi.recv(1, WORLD));
    });
    assert_eq!(outline(&workload.unwrap(), 0), "r1 c70 r1");
}

#[test]
fn an_inter_communicator_joins_its_groups() {
    // Ranks 0 and 2 face 1, 3 and 4.
    let workload = record(5, |rank, mpi| {
        let (side, member) = [(0, 0), (1, 0), (0, 1), (1, 1), (1, 2)][rank as usize];
        mpi.call(86, &[WORLD, Int(side), Int(0), Id(4)]);
        mpi.call(91, &[Id(4), Int(0), WORLD, Int(1 - side), Int(7), Id(5)]);
        mpi.call(84, &[Id(5), Id(6)]);
        match rank {
            2 => mpi.send(3, DOUBLE, 2, Id(6)),
            4 => mpi.recv(1, Id(6)),
            _ => {}
        }
        // A gather to rank 2, and an allgather.
        let root = if side == 1 { 1 } else { -2 };
        let fields = [Int(member), Int(10), DOUBLE, Int(root), Id(6), Int(0), DOUBLE];
        mpi.call(54, &fields[..if member == root { 7 } else { 5 }]);
        mpi.call(58, &[Int(1 + side), DOUBLE, Int(2 - side), DOUBLE, Id(6)]);
        mpi.call(92, &[Id(5), Int(1 - side), Id(7)]);
        mpi.barrier(7);
    })
    .unwrap();
    assert!(outline(&workload, 2).contains("s4:24") && outline(&workload, 4).contains("r2"));
    let bytes = workload.summary().collective_bytes_by_kind;
    assert_eq!([bytes["gather"], bytes["alltoall"]], [3 * 80, 2 * 3 * 8 + 3 * 2 * 16]);
    assert_eq!(barriers(&workload, 0), [[0, 2, 1, 3, 4], [1, 3, 4, 0, 2]]);
}

#[test]
fn threads_do_not_hold_each_other_up_and_a_progress_thread_erases_no_work() {
    // On each rank one thread waits for a message, and is logged first, while another sends one.
    let crossing = record(2, |rank, mpi| {
        mpi.thread = 1;
        mpi.recv(1 - rank, WORLD);
        mpi.thread = 0;
        mpi.nanoseconds -= 4000;
        mpi.send(1, DOUBLE, 1 - rank, WORLD);
    });
    assert_eq!(outline(&crossing.unwrap(), 0), "ir1 c1000 is1:8 w0 w2");
    let progress = record(1, |_, mpi| {
        mpi.thread = 1;
        (0..1000).for_each(|_| mpi.call(22, &[Int(-1), Int(-1), WORLD, Int(0), Statuses(&[])]));
        mpi.thread = 0;
    });
    assert_eq!(computed(&progress.unwrap(), 0), Time::from_ns(5_000_000));
}

#[test]
fn any_number_of_threads_gives_the_same_workload_and_the_first_error() {
    let mut files = files_of("dumpi/calls-4");
    assert_eq!(on_any_threads(&files).unwrap().ranks(), 4);
    for (name, bytes) in &mut files {
        if name.ends_with("0001.bin") || name.ends_with("0002.bin") {
            bytes.truncate(bytes.len() / 2);
        }
    }
    let error = on_any_threads(&files).map(drop).unwrap_err();
    assert!(error.contains("0001.bin"), "{error}");
}

const IGNORED: Field = Statuses(&[]);

/// A receive of one double with tag 0, as request 2. Call 12 posts it, and 30 makes it persistent.
fn request(mpi: &mut Recorder, call: u16, from: i32) {
    mpi.call(call, &[Int(1), DOUBLE, Int(from), Int(0), WORLD, Int(2)]);
}

/// What rank 0 does with the program, while rank 1 sends it a double.
fn receiver(program: impl Fn(&mut Recorder)) -> Workload {
    let both = |rank, mpi: &mut Recorder| match rank {
        0 => program(mpi),
        _ => mpi.send(1, DOUBLE, 0, WORLD),
    };
    record(2, both).unwrap()
}

#[test]
fn the_null_process_and_a_true_wildcard_may_be_in_one_program() {
    let workload = receiver(|mpi| {
        let from_null = [Int(1), DOUBLE, Int(-1), Int(7)];
        mpi.call(33, &[&from_null[..], &from_null, &[WORLD, IGNORED]].concat());
        mpi.recv(-1, WORLD);
    });
    assert_eq!(outline(&workload, 0), "r1");
}

#[test]
fn a_persistent_receive_takes_a_probed_message_and_one_that_is_left_over_takes_none() {
    let probed = receiver(|mpi| {
        mpi.call(23, &[Int(1), Int(0), WORLD, Statuses(&[(1, 0, false)])]);
        request(mpi, 30, 1);
        mpi.call(31, &[Int(2)]);
        mpi.call(13, &[Int(2), IGNORED]);
    });
    let left_over = receiver(|mpi| {
        mpi.recv(1, WORLD);
        request(mpi, 12, 1);
    });
    assert_eq!([probed, left_over].map(|workload| outline(&workload, 0)), ["r1", "r1"]);
}

#[test]
fn a_status_that_has_come_is_a_wait_and_one_for_a_file_is_work() {
    let workload = receiver(|mpi| {
        request(mpi, 12, 1);
        mpi.call(216, &[Int(2), Int(1), IGNORED]);
        mpi.nanoseconds += 700;
        mpi.call(13, &[Int(2), IGNORED]);
        mpi.call(247, &[Id(2), Int(0), Int(0), Int(100), DOUBLE, Int(3)]);
        mpi.call(13, &[Int(3), IGNORED]);
    });
    assert_eq!(outline(&workload, 0), "ir1 w0 c10700");
    assert!(!assumes(&workload, "messages are missing"));
}

#[test]
fn detaching_a_buffer_waits_for_its_sends() {
    let workload = record(2, |rank, mpi| {
        if rank == 1 {
            return mpi.recv(0, WORLD);
        }
        mpi.call(3, &[Int(1), DOUBLE, Int(1), Int(0), WORLD]);
        mpi.nanoseconds += 700;
        mpi.call(7, &[Int(0)]);
    });
    assert_eq!(outline(&workload.unwrap(), 0), "is1:8 c700 w0");
}
