//! Real fabrics against the counts of `samples/public/fabrics/truth.csv`.

use std::fs;

use crate::fabrics::sizes;
use crate::support::{Scratch, assert_close, repository};

#[test]
#[ignore = "needs the samples"]
fn real_fabrics_have_their_counts_and_replay() {
    let (scratch, folder) = (Scratch::new(), repository().join("../shared/samples/public/fabrics"));
    let truth = fs::read_to_string(folder.join("truth.csv")).unwrap();
    for (file, quantities) in [
        (
            "ibnetdiscover/dgx-ndr/fabric.txt.zst",
            ["named_hosts adapters_with_default_name", "adapter_links", "switches", "switch_links"],
        ),
        (
            "ibnetdiscover/psmn-x5/fabric.txt.zst",
            ["adapters", "adapter_links", "switches", "switch_links"],
        ),
        (
            "ibnetdiscover/avakas-ports/ports.txt.zst",
            ["named_hosts", "adapter_links", "switches", "switch_links"],
        ),
        ("topology-conf/psmn-x5/topology.conf", ["hosts", "host_mentions", "switches", ""]),
        (
            "topology-conf/circe/topology.conf",
            ["hosts", "host_mentions", "switches", "parent_child_pairs"],
        ),
        ("topology-conf/abacus/topology.conf", ["hosts", "host_mentions", "switches", ""]),
        ("topology-conf/blocks/topology.conf", ["hosts", "host_mentions", "", ""]),
        (
            "other/theta-links/links.txt.zst",
            ["", "", "switches", "green_links black_links blue_links"],
        ),
    ] {
        let (sample, path) = (file.rsplit_once('/').unwrap().0, folder.join(file));
        let count = |quantity| {
            let row =
                truth.lines().find_map(|row| row.strip_prefix(&format!("{sample},{quantity},")));
            row.unwrap().parse::<u64>().unwrap()
        };
        let found = sizes(&scratch.json(&format!("machine {}", path.display())));
        for (found, sum) in found.into_iter().zip(quantities).filter(|it| !it.1.is_empty()) {
            assert_eq!(found, sum.split(' ').map(count).sum::<u64>(), "{sample}: {sum}");
        }
        scratch.ok(&format!("run gen:alltoall,ranks=13 --machine {}", path.display()));
    }

    // Of the routes between all pairs, 4,660 pass one switch and 74,020 pass three.
    let avakas = folder.join("ibnetdiscover/avakas-ports").display().to_string();
    let row = scratch.json(&format!(
        "run gen:alltoall,ranks=281,bytes=8 --set collective.alltoall=pairwise --routing table \
         --machine {avakas}/ports.txt.zst --set topology.tables={avakas}/tables.txt.zst"
    ));
    assert_close(&row["packets"], 4660.0 + 74_020.0, 0.0);
    assert_close(&row["packet_hops"], 4660.0 + 3.0 * 74_020.0, 0.0);
}
