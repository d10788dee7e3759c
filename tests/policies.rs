//! Policies from outside the library: the examples, and routings that are wrong on purpose.

#![allow(dead_code, reason = "each example has a `main`")]

#[path = "../examples/congestion.rs"]
mod congestion;
#[path = "../examples/queueing.rs"]
mod queueing;
#[path = "../examples/routing.rs"]
mod routing;

use std::collections::VecDeque;
use std::sync::Once;

use tracewind::policy::{
    self, Admission, Channels, HeldMessage, Marking, Move, Pacing, Path, Policies, Route, Routers,
    Routing, Survey, View,
};
use tracewind::sim::{Family, Job, RouterId, Settings, Simulation, Sweep};
use tracewind::workload::{Time, generate};
use tracewind::{Fault, JobSpec, Result, Study};

const SHIFT: &str = "gen:shift,ranks=72,by=8,bytes=256KiB";

type Rule = fn(&Routers, &View, &mut Route) -> Move;

/// A routing on one channel, and whether it admits that packets wait for its moves.
struct Careless(Routers, Rule, bool);

impl Routing for Careless {
    fn channels(&self) -> Channels {
        Channels { local: 1, global: 1 }
    }

    fn hop_bound(&self) -> u32 {
        20
    }

    fn route(&mut self, view: &mut View, route: &mut Route) -> Move {
        self.1(&self.0, view, route)
    }

    fn is_escape(&self, _: &Route) -> bool {
        self.2
    }
}

fn minimal(routers: &Routers, view: &View, route: &mut Route) -> Move {
    Move { port: routers.minimal_port(view.router(), route), class: 0 }
}

/// Each rule, with what its error has to say.
const WRONG: [(&str, Rule, &str); 5] = [
    ("no-port", |_, _, _| Move { port: 999, class: 0 }, "to port 999, and the router has"),
    ("to-nic", |_, _, _| Move { port: 0, class: 0 }, "which leads to a NIC"),
    (
        "no-channel",
        |routers, view, route| Move { class: 1, ..minimal(routers, view, route) },
        "on channel 1",
    ),
    (
        "lost",
        |routers, view, _| Move {
            port: routers.links(view.router()).next().unwrap().port,
            class: 0,
        },
        "past its hop bound of 20",
    ),
    (
        "no-router",
        |routers, view, route| {
            let step = minimal(routers, view, route);
            route.detour(RouterId(9999));
            step
        },
        "by way of router 9999",
    ),
];

/// Minimal routing until it hears that packets wait anywhere, and from then on a wrong move. It wakes every microsecond.
struct Watchful {
    routers: Routers,
    next_look: Time,
    is_alarmed: bool,
}

impl Routing for Watchful {
    fn channels(&self) -> Channels {
        Channels { local: 3, global: 3 }
    }

    fn hop_bound(&self) -> u32 {
        3
    }

    fn route(&mut self, view: &mut View, route: &mut Route) -> Move {
        let port = self.routers.minimal_port(view.router(), route);
        Move { port: if self.is_alarmed { 999 } else { port }, class: route.hops() }
    }

    fn observes(&self) -> bool {
        true
    }

    fn alarm(&self) -> Option<Time> {
        Some(self.next_look)
    }

    fn end_window(&mut self, survey: &Survey) -> bool {
        self.next_look = survey.now() + Time::from_ns(1000);
        assert_eq!(survey.port(RouterId(0), 999), None);
        let ports = |router| (0..).map_while(move |port| survey.port(RouterId(router), port));
        (0..self.routers.count()).flat_map(ports).any(|port| port.waiting > 4)
    }

    fn signal(&mut self, raised: bool, _: Time) {
        self.is_alarmed |= raised;
    }
}

/// Lets so many of a node's messages be in flight.
struct Slots(u32, VecDeque<HeldMessage>);

impl Admission for Slots {
    fn request(&mut self, message: HeldMessage) {
        self.1.push_back(message);
    }

    fn completed(&mut self, _: u32) {
        self.0 += 1;
    }

    fn admit(&mut self) -> Option<HeldMessage> {
        self.1.pop_front_if(|_| self.0 > 0).inspect(|_| self.0 -= 1)
    }
}

/// From its first notification on, a sender keeps to an eighth of its link.
#[derive(Clone, Default)]
struct Eighth(Option<Time>);

impl Pacing for Eighth {
    fn marking(&self, _: Path) -> Marking {
        Marking::AtLastHop(0)
    }

    fn notified(&mut self, now: Time) {
        self.0.get_or_insert(now);
    }

    fn reserve(&mut self, now: Time, length: Time) -> Time {
        let start = self.0.map_or(now, |next| next.max(now));
        self.0 = Some(start + length * 8);
        start
    }

    fn is_at_rest(&self, _: Time) -> bool {
        self.0.is_none()
    }
}

fn install() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        let examples = congestion::add(queueing::add(routing::add(Policies::default())));
        let rules = WRONG.map(|it| (it.0, it.1)).into_iter().chain([("cyclic", minimal as Rule)]);
        let all = rules.fold(examples, |policies, (name, rule)| {
            policies.routing(name, "", &[Family::Torus], move |it, _| Ok(Careless(it, rule, true)))
        });
        let watchful =
            |routers, _: &_| Ok(Watchful { routers, next_look: Time::ZERO, is_alarmed: false });
        all.routing("watchful", "", &[Family::HyperX], watchful)
            .routing("untruthful", "", &[Family::Torus], |it, _| Ok(Careless(it, minimal, false)))
            .admission("two-slots", "", |_, _| Ok(Slots(2, VecDeque::new())))
            .admission("no-slot", "", |_, _| Ok(Slots(0, VecDeque::new())))
            .pacing("eighth", "", |_, _| Ok(Eighth::default()))
            .install()
            .unwrap();
    });
}

fn settings(pairs: &[(&str, &str)]) -> Settings {
    install();
    pairs.iter().fold(Settings::default(), |all, (key, value)| all.with(key, value).unwrap())
}

fn time(jobs: &[&str], pairs: &[(&str, &str)]) -> Result<f64> {
    install();
    let mut study = Study::of_jobs(jobs.iter().map(|it| it.parse::<JobSpec>().unwrap()).collect());
    pairs.iter().try_for_each(|(key, value)| study.grid.vary(key, [value]))?;
    Ok(study.run()?.runs.column("completion_time_ns").unwrap().f64().unwrap().get(0).unwrap())
}

#[test]
fn copies_of_built_in_policies_give_their_times() {
    for seed in ["1", "2", "3"] {
        let time = |pairs: &[_]| {
            let common = [("seed", seed), ("placement", "random"), ("topology.groups", "5")];
            time(&["gen:alltoall,ranks=40,bytes=20kB"], &[&common, pairs].concat()).unwrap()
        };
        assert_eq!(time(&[("routing", "direct")]), time(&[("routing", "minimal")]));
        let blocks = time(&[("queueing", "blocks"), ("blocks.size", "1")]);
        assert_eq!(blocks, time(&[("queueing", "dbbm")]));
    }
}

#[test]
fn detours_relieve_the_one_link_between_two_groups() {
    let mixed = |percent| time(&[SHIFT], &[("routing", "mixed"), ("mixed.percent", percent)]);
    // Half go directly, and two in nine of the rest draw a router in one of the two groups.
    let share = mixed("50").unwrap() / mixed("0").unwrap();
    assert!((share - (0.5 + 0.5 * 2.0 / 9.0)).abs() < 0.06, "{share}");
    assert!(mixed("half").unwrap_err().to_string().starts_with("mixed.percent: `half`"));
}

#[test]
fn a_window_of_one_packet_takes_a_round_trip_for_each() {
    let aimd = |packets: u32, round_trips| {
        let job = format!("gen:shift,ranks=2,by=1,bytes={}", packets * 4096);
        let slow = [
            ("topology.nodes_per_router", "2"),
            ("link.latency", "50 us"),
            ("switch.buffer", "16 MiB"),
            ("congestion", "aimd"),
        ];
        time(&[&job], &[&slow[..], &[("aimd.round_trips", round_trips)]].concat())
    };
    // Ten more packets, each over two links and back.
    let added = aimd(30, "0").unwrap() - aimd(20, "0").unwrap();
    assert!((added / (10.0 * 4.0 * 50e3) - 1.0).abs() < 0.02, "{added}");
    assert!(aimd(1, "-1").unwrap_err().to_string().contains("congestion `aimd`: aimd.round_trips"));
}

#[test]
fn admission_control_of_ones_own_is_the_throttle_and_may_not_hold_for_ever() {
    let jobs = ["gen:uniform,ranks=32,bytes=4kB,messages=20"];
    let with = |pairs: &[_]| time(&jobs, &[&[("node.ranks", "4")], pairs].concat());
    let throttle =
        [("congestion", "throttle"), ("throttle.per_rank", "1000"), ("throttle.per_node", "2")];
    let own = with(&[("congestion", "two-slots")]).unwrap();
    assert_eq!(own, with(&throttle).unwrap());
    assert!(own > 1.2 * with(&[]).unwrap());
    let error = with(&[("congestion", "no-slot")]).unwrap_err().to_string();
    assert!(
        error.contains("`no-slot` admitted none of the messages that wait at node 0"),
        "{error}"
    );
}

#[test]
fn senders_that_are_paced_to_an_eighth_take_eight_times_their_links_time() {
    let pairs = [("congestion", "eighth"), ("topology.nodes_per_router", "3")];
    let time = time(&["gen:incast,ranks=3,bytes=16MiB"], &pairs).unwrap();
    let on_link = 4096.0 * (4096.0 + 32.0) / 12.5;
    assert!((time / (8.0 * on_link) - 1.0).abs() < 0.02, "{time}");
}

#[test]
fn a_routing_can_watch_all_its_routers_and_its_alarms_keep_no_run_going() {
    let watchful = |job| time(&[job], &[("topology.kind", "hyperx"), ("routing", "watchful")]);
    let quiet = "gen:shift,ranks=2,by=1,bytes=1MB";
    let dor = time(&[quiet], &[("topology.kind", "hyperx"), ("routing", "dor")]).unwrap();
    assert_eq!(watchful(quiet).unwrap(), dor);
    let error = watchful("gen:incast,ranks=16,bytes=1MB").unwrap_err().to_string();
    assert!(error.contains("to port 999"), "{error}");
}

#[test]
fn all_has_the_routings_of_the_machines_family() {
    install();
    let runs = Study::new(SHIFT).unwrap().vary("routing", ["all"]).unwrap().run().unwrap().runs;
    let names: Vec<_> = runs.column("routing").unwrap().str().unwrap().iter().flatten().collect();
    assert!(names.ends_with(&["direct", "mixed"]), "{names:?}");
    assert!(Policies::default().install().is_err());
}

#[test]
fn the_examples_conform() {
    let all = [("routing", "direct"), ("queueing", "blocks"), ("congestion", "aimd")];
    for pairs in [&all[..], &[("routing", "mixed")]] {
        assert!(policy::check(&settings(pairs)).unwrap() >= 7);
    }
}

#[test]
fn a_wrong_move_is_an_error_that_names_it() {
    for (name, _, expected) in WRONG {
        let pairs = [("topology.kind", "torus"), ("routing", name)];
        let error = time(&["gen:alltoall,ranks=64"], &pairs).unwrap_err();
        assert!(error.to_string().contains(expected), "{error}");
        let violation = policy::check(&settings(&pairs)).unwrap_err();
        assert!(violation.cause.contains(expected), "{violation}");
        assert!(name != "lost" || violation.cause.matches(" -> ").count() == 19, "{violation}");
    }
}

#[test]
fn a_deadlock_is_an_error_that_shows_the_cycle() {
    let ring = [
        ("topology.kind", "torus"),
        ("topology.widths", "8"),
        ("topology.nodes_per_router", "1"),
        ("switch.buffer", "5000"),
        ("routing", "cyclic"),
    ];
    let is_ring = |text: String| assert_eq!(text.matches(" -> ").count(), 7, "{text}");
    let shift = "gen:shift,ranks=8,by=3,bytes=1MB";
    let error = time(&[shift], &ring).unwrap_err();
    assert!(error.fault() == Fault::Stall && error.to_string().contains("deadlocked"), "{error}");
    is_ring(error.to_string());
    let shared = [&ring[..], &[("node.ranks", "2")]].concat();
    let jobs = [shift, "gen:shift,ranks=8,by=1@background"];
    is_ring(time(&jobs, &shared).unwrap_err().to_string());
    is_ring(Sweep::new(&settings(&ring), "uniform", 8).err().unwrap().to_string());
    let violation = policy::check(&settings(&[("routing", "cyclic")])).unwrap_err();
    assert!(violation.cause.contains("in a cycle: router"), "{violation}");
}

#[test]
fn a_deadlock_that_the_walks_miss_ends_the_run_while_a_background_job_goes_on() {
    let ring = [
        ("topology.kind", "torus"),
        ("topology.widths", "8"),
        ("topology.nodes_per_router", "3"),
        ("switch.buffer", "5000"),
        ("routing", "untruthful"),
    ];
    // The background job has two nodes of the last router.
    let [stuck, free] = ["shift,ranks=22,by=7,bytes=1MB", "shift,ranks=2,by=1,bytes=20GB"]
        .map(|spec| generate(spec).unwrap());
    let jobs = [Job::new(&stuck), Job { background: true, ..Job::new(&free) }];
    let error = Simulation::new(&settings(&ring), &jobs).unwrap().run(1, &mut ()).err().unwrap();
    assert!(error.to_string().contains("`untruthful` a packet has waited"), "{error}");
}
