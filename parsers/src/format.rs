//! The formats of traces.

use tracewind_workload::named_enum;

named_enum! {
    /// The trace formats.
    pub enum Format as "trace format" {
        /// VEF traces, as VEF-Prospector writes them.
        Vef = "vef",
        /// SimGrid's time-independent traces.
        Simgrid = "simgrid",
        /// GASNet's trace files, as `upcrun -trace` writes them.
        Gasnet = "gasnet" | "upc",
        /// LogGOPSim's schedules, as text or binary.
        Goal = "goal",
        /// SST DUMPI's binary files.
        Dumpi = "dumpi",
        /// OTF2 archives, as Score-P, TAU and `dumpi2otf2` write them.
        Otf2 = "otf2",
        /// Chakra's execution traces, from its converter or from STAGE.
        Chakra = "chakra",
        /// The JSON of PyTorch's profiler.
        Kineto = "kineto" | "pytorch",
        /// The ranks' logs that `tracewind record --logs` keeps.
        Recorder = "recorder",
        /// Tracewind's own format.
        Native = "native",
    }
}
