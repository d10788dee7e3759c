//! Every call that a library exports is wrapped, or is known not to communicate.

use std::collections::BTreeSet;

use super::libraries::Mpi;
use super::*;

/// The words in the names of calls that stay within their process.
const LOCAL: &str = "T Type Group Info Status Errhandler errhandler Error error Attr attr Keyval keyval Op Aint Abi \
    f2c c2f toint fromint Pack Unpack Query query Async Topo Cartdim Graphdims Dims";

/// The other such calls, and those that end the job at once.
const LOCAL_CALLS: &str = "Abort Address Alloc_mem Free_mem Buffer_attach Comm_attach_buffer Session_attach_buffer \
    Cart_coords Cart_get Cart_map Cart_rank Cart_shift Graph_get Graph_map Graph_neighbors Graph_neighbors_count \
    Dist_graph_neighbors Dist_graph_neighbors_count Open_port Close_port Comm_compare Comm_get_info Comm_get_name \
    Comm_get_parent Comm_group Comm_rank Comm_remote_group Comm_remote_size Comm_set_name Comm_size Comm_test_inter \
    File_get_amode File_get_atomicity File_get_byte_offset File_get_group File_get_info File_get_position File_get_size \
    File_get_type_extent File_get_view File_seek Finalized Initialized Is_thread_main Get_address Get_count Get_elements \
    Get_elements_x Get_hw_resource_info Get_library_version Get_processor_name Get_version Grequest_complete Pcontrol \
    Reduce_local Register_datarep Session_get_info Session_get_nth_pset Session_get_num_psets Session_get_pset_info \
    Session_set_info Test_cancelled Win_attach Win_detach Win_get_group Win_get_info Win_get_name Win_set_name Wtick Wtime \
    Comm_ack_failed Comm_failure_ack Comm_failure_get_acked Comm_get_failed Comm_is_revoked Comm_get_stream \
    Comm_test_threadcomm Grequest_class_create Request_is_complete Start_progress_thread Stop_progress_thread \
    Stream_create Stream_free Stream_progress Threadcomm_finish Threadcomm_free \
    addr_accessible pe_accessible my_pe n_pes info_get_name info_get_version global_exit pcontrol ctx_create ctx_get_team \
    team_destroy team_get_config team_my_pe team_n_pes team_translate_pe udcflush udcflush_line clear_cache_inv \
    clear_cache_line_inv set_cache_inv set_cache_line_inv ds_reset lock_init lock_finalize";

/// The functions that a shared library defines.
fn functions(library: &str) -> BTreeSet<String> {
    let listed = succeed(Command::new("nm").args(["-D", "--defined-only", library]));
    let function = |line: &str| match line.split(' ').collect::<Vec<_>>()[..] {
        [_, "T" | "W", name] => Some(name.to_owned()),
        _ => None,
    };
    listed.lines().filter_map(function).collect()
}

/// Whether it is a call of the C interface that may communicate. Fortran's names are in one case or end in `_`.
fn may_communicate(name: &str) -> bool {
    let Some((family, call)) = name.trim_start_matches('P').split_once('_') else { return false };
    let is_c = match family {
        "MPI" | "MPIX" => {
            call != call.to_uppercase() && !call.ends_with("_f") && !call.ends_with("_f08")
        }
        "shmem" | "shmemx" => !call.ends_with('_') && !call.ends_with("_f"),
        _ => false,
    };
    let call = call.strip_suffix("_c").unwrap_or(call);
    is_c && !call.split('_').any(|word| LOCAL.split(' ').any(|local| local == word))
        && !LOCAL_CALLS.split(' ').any(|local| local == call)
}

/// Checks the recorder that a job loads against the library whose name has `word`.
fn assert_wraps_all(compiler: &str, word: &str) {
    let bench = Bench::new();
    let script =
        r#"IFS=:; for folder in $LD_LIBRARY_PATH; do ls "$folder/$LD_PRELOAD"; break; done"#;
    let recorder = bench.run(&format!("record -o trace --cc '{compiler}' -- sh -c '{script}'")).out;
    let wrapped = functions(recorder.trim_end());
    bench.0.write("empty.c", "int main(void) { return 0; }");
    let mut link = Command::new(compiler);
    link.args(["-Wl,--no-as-needed,--trace", "empty.c"])
        .envs(environment())
        .current_dir(bench.0.path(""));
    let linked = succeed(&mut link);
    let is_it = |path: &&str| path.rsplit('/').next().is_some_and(|name| name.starts_with(word));
    let exported = functions(linked.lines().find(is_it).unwrap());

    let calls: Vec<_> = exported.iter().filter(|name| may_communicate(name)).collect();
    assert!(calls.len() > 300, "{compiler} has only {calls:?}");
    let missed: Vec<_> = calls.into_iter().filter(|name| !wrapped.contains(*name)).collect();
    assert!(missed.is_empty(), "the recorder of {compiler} neither records nor counts {missed:?}");
    // A binding that looks a call up by name must not find one that the library lacks.
    let invented: Vec<_> =
        wrapped.difference(&exported).filter(|name| name.starts_with("MPI")).collect();
    assert!(invented.is_empty() || word == "liboshmem", "{compiler} does not have {invented:?}");
}

#[test]
#[ignore = "needs Open MPI 4 and 5, and MPICH 4 and 5"]
fn every_mpi_call_that_communicates_is_recorded_or_counted() {
    Mpi::ALL.iter().for_each(|mpi| assert_wraps_all(&mpi.tool("mpicc"), "libmpi"));
}

#[test]
#[ignore = "needs Open MPI 4 and 5"]
fn every_openshmem_call_that_communicates_is_recorded_or_counted() {
    [Mpi::OpenMpi4, Mpi::OpenMpi5]
        .iter()
        .for_each(|mpi| assert_wraps_all(&mpi.tool("oshcc"), "liboshmem"));
}
