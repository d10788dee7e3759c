//! Every built-in routing passes the conformance tests.

use super::{RoutingInfo, routings};
use crate::policy::conformance::{Tried, check_shape, shapes};
use crate::{Family, Settings};

/// Each routing gets each shape of its family. Those for any graph get one shape of every other family too.
#[test]
fn every_routing_delivers_drains_and_starves_no_flow() {
    let mut seed = 0;
    for RoutingInfo { name, family: own, default, .. } in routings().filter(|it| it.name != "table")
    {
        let congestion = if name == "reps" { "nscc" } else { "none" };
        let settings = Settings::default().with("routing", name).unwrap();
        let settings = settings.with("congestion", congestion).unwrap();
        let others = Family::ALL.iter().filter(|&&family| own == Family::Graph && family != own);
        let cases = shapes(own).iter().map(|shape| (own, shape));
        let mut tried = Tried::default();
        for (family, shape) in cases.chain(others.map(|&family| (family, &shapes(family)[0]))) {
            check_shape(&settings, family, shape, &mut seed, &mut tried)
                .unwrap_or_else(|violation| panic!("{name} {violation}"));
        }
        assert!(tried.whole > 0, "{name} on a {own} met no machine");
        assert!(tried.faulty + tried.refusals.len() > 0, "{name} on a {own} met no faults");
        assert!(!default || tried.refusals.is_empty(), "{name}: {:?}", tried.refusals);
    }
}
