//! Machines from a site's files, and jobs on their hosts.

use std::fmt::Write;
use std::fs;

use serde_json::{Value, json};

use crate::support::{Scratch, assert_close, assert_mentions, number, ping, repository};

const JOB: &str = "gen:alltoall,ranks=16,bytes=32KiB";

/// A folder with the fixtures' cluster in each of its forms.
fn with_cluster() -> Scratch {
    let scratch = Scratch::new();
    for entry in fs::read_dir(repository().join("fixtures/fabrics")).unwrap().map(Result::unwrap) {
        scratch.write(entry.file_name().to_str().unwrap(), fs::read(entry.path()).unwrap());
    }
    scratch
}

/// Nodes, NICs, routers and links.
pub(crate) fn sizes(machine: &Value) -> [u64; 4] {
    ["nodes", "nics", "routers", "links"].map(|name| machine[name].as_u64().unwrap())
}

fn time(scratch: &Scratch, line: &str) -> f64 {
    number(&scratch.json(&format!("run {line}"))["completion_time_ns"])
}

#[test]
fn one_cluster_is_the_same_machine_in_every_form() {
    let scratch = with_cluster();
    let saved = format!("\u{feff}ibwarn: [7] no answer\n{}", scratch.read("cluster.txt"));
    let utf16 =
        saved.replace('\n', "\r\n").encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
    scratch.write("windows.txt", utf16).write("printed.toml", scratch.ok("machine cluster.txt"));
    let expected = time(&scratch, &format!("{JOB} --machine cluster.txt"));
    for file in ["cluster.txt", "ports.txt", "edges.csv", "windows.txt", "printed.toml"] {
        let machine = scratch.json(&format!("machine {file}"));
        assert_eq!(sizes(&machine), [16, 16, 6, 15], "{file}");
        assert_eq!(machine["rates"][1], json!({"bytes_per_second": 6.82e9, "cables": 1}), "{file}");
        assert_eq!(time(&scratch, &format!("{JOB} --machine {file}")), expected, "{file}");
    }
    assert_mentions(
        &scratch.ok("machine windows.txt"),
        &["line 1: `ibwarn", "link.node.latency = 30 ns"],
    );
}

#[test]
fn adapters_make_one_node_only_if_their_description_names_a_host() {
    let scratch = with_cluster();
    let (mut same_host, mut cloned) = (scratch.read("cluster.txt"), scratch.read("cluster.txt"));
    for host in [5, 9, 13] {
        let description = format!("node{host:02} mlx5_0");
        same_host = same_host.replace(&description, &format!("node01 mlx5_{host}"));
        cloned = cloned.replace(&description, "rocky mlx5_0");
    }
    scratch.write("same.txt", same_host).write("cloned.txt", cloned);
    assert_eq!(sizes(&scratch.json("machine same.txt")), [13, 16, 6, 15]);
    assert_eq!(sizes(&scratch.json("machine cloned.txt")), [16, 16, 6, 15]);
}

#[test]
fn settings_decide_the_cables_of_a_topology_conf() {
    let scratch = with_cluster();
    let machine = |options: &str| sizes(&scratch.json(&format!("machine topology.conf {options}")));
    assert_eq!(machine(""), [16, 16, 6, 16]);
    assert_eq!(machine("--set topology.taper=2"), [16, 16, 6, 8]);
    assert_eq!(machine("--set node.nics=2"), [16, 32, 6, 32]);
    let ended = scratch.run(&format!("run {JOB} --machine topology.conf"));
    assert_mentions(&ended.err, &["topology.taper = 1", "link.local.bandwidth = 100 Gb/s"]);
}

#[test]
fn a_shallow_branch_leaves_the_others_their_cables() {
    let scratch = Scratch::new();
    let leaves = "SwitchName=a Nodes=n[1-4]\nSwitchName=b Nodes=n[5-8]\nSwitchName=io Nodes=login";
    let higher = "SwitchName=m Switches=a\nSwitchName=k Switches=b\nSwitchName=top Switches=m,k,io";
    scratch.write("t.conf", format!("{leaves}\n{higher}"));
    assert_eq!(sizes(&scratch.json("machine t.conf")), [9, 9, 6, 4 * 4 + 1]);
    scratch.refuses("machine t.conf --ranks 10", 2, &["holds 9 ranks"]);
}

#[test]
fn a_hosts_name_is_no_routers_number() {
    let scratch = Scratch::new();
    scratch.write("f.txt", "1 10\n2 10\n3 11\n4 11\n10 12\n11 12\n10 11");
    scratch.refuses("machine f.txt --set switch.failed.list=2", 2, &["switch.failed.list"]);
}

#[test]
fn a_fat_tree_that_is_read_back_behaves_as_the_built_in_one() {
    let (scratch, mut edges) = (Scratch::new(), String::new());
    for (low, high) in (0..16).flat_map(|low| (0..4).map(move |high| (low, high))) {
        let (node, middle, top) = (4 * low + high, low / 4 * 4 + high, low % 4 + 4 * high);
        writeln!(edges, "h{node} a{low}\na{low} b{middle}\nb{low} c{top}").unwrap();
    }
    scratch.write("tree.txt", edges);
    for job in [
        "shift,ranks=64,by=23,bytes=1MiB",
        "alltoall,ranks=64,bytes=32KiB",
        "uniform,ranks=64,bytes=16KiB,messages=200",
    ] {
        for (own, general) in
            [("d-mod-k", "shortest"), ("d-mod-k", "up-down"), ("most-credits", "adaptive")]
        {
            let built_in = time(
                &scratch,
                &format!("gen:{job} --machine fat-tree --set topology.down=4x4x4 --routing {own}"),
            );
            let read = time(&scratch, &format!("gen:{job} --machine tree.txt --routing {general}"));
            assert!(
                (read / built_in - 1.0).abs() < 0.05,
                "{job}, {general}: {read} against {built_in}"
            );
        }
    }
}

#[test]
fn an_edge_list_is_read_in_its_usual_shapes() {
    let scratch = Scratch::new();
    for (text, expected) in [
        ("0 1\n1 2\n2 0\n", [3, 3, 3, 3]),
        ("4 5\n0 1 {}\n1 2 {}\n2 3 {}\n3 0 {}\n0 1 {}\n", [4, 4, 4, 5]),
        ("0 1\n1 0\n1 2\n2 1\n2 0\n0 2\n", [3, 3, 3, 3]),
        ("sep=;\nnote;target;source\nnew;a;b\n;b;c\n;c;a\n", [3, 3, 3, 3]),
        ("hosts:\na b\nb c\n", [3, 3, 3, 2]),
        ("hosts: n[1-2]\nn1 a\nn1 b\nn2 a 200Gb/s\nb n2\na b 1 us global # long\n", [2, 4, 2, 1]),
    ] {
        scratch.write("edges.txt", text);
        assert_eq!(sizes(&scratch.json("machine edges.txt")), expected, "{text}");
    }
}

#[test]
fn a_csv_files_further_fields_count_and_a_comment_makes_no_switch() {
    let scratch = Scratch::new();
    scratch.write("e.csv", "from,to\nn1,a,400Gb/s\nn2,a,400Gb/s\n");
    assert_mentions(&scratch.ok("machine e.csv"), &["2 of 400 Gb/s"]);
    scratch.write("e.csv", "n1,a\nn2,b\na,b\na,b #second cable\n");
    scratch.refuses("machine e.csv", 2, &["e.csv:4", "comment"]);
}

#[test]
fn a_spreadsheets_fields_stay_whole() {
    let rows = [
        ["note", "rate", "from", "to", "class"],
        ["cable #1", "10 Gb/s", "n1", "leaf #1", "Node"],
        ["\"a, b; c\"", "10 Gb/s", "n2", "\"leaf #2\"", "Node"],
        ["x", "10 Gb/s", "leaf #1", "leaf #2", "Global"],
    ];
    let scratch = Scratch::new();
    for separator in [",", ";", "\t"] {
        scratch.write("e.csv", rows.map(|row| row.join(separator) + "\n").concat());
        assert_eq!(sizes(&scratch.json("machine e.csv")), [2, 2, 2, 1], "{separator}");
        assert_mentions(&scratch.ok("machine e.csv"), &["3 of 10 Gb/s"]);
    }
}

#[test]
fn a_heading_gives_its_units_or_is_named_as_the_cause() {
    let scratch = Scratch::new();
    scratch.write(
        "e.csv",
        "Source;Target;Bandwidth (Gb/s);Latency [ns]\nn1;s1;200;50\nn2;s1;200 Gb/s;\n",
    );
    assert_mentions(&scratch.ok("machine e.csv"), &["2 of 200 Gb/s"]);
    for (text, cause) in [
        ("Host,Switch\nn1,s1\nn2,s1\n", "is a heading"),
        ("from;to;rate\nn1;s1;200\n", "needs a unit"),
        ("from;to;rate\nn1;s1;12,5 GB/s\n", "decimal point"),
    ] {
        scratch.write("e.csv", text).refuses("machine e.csv", 2, &[cause]);
    }
}

#[test]
fn hosts_that_slurm_would_not_take_are_not_lost_in_silence() {
    let scratch = Scratch::new();
    scratch.write("t.conf", "SwitchName=a Nodes=n[1-4] Nodes=n9\n");
    scratch.refuses("machine t.conf", 2, &["t.conf:1", "twice"]);
    scratch.write("t.conf", "SwitchName=a Nodes=n[1-4]\nSwitchName=top Switches=a Nodes=login\n");
    scratch.refuses("machine t.conf", 2, &["t.conf:2", "either Nodes or Switches"]);
}

#[test]
fn flawed_files_are_refused_with_their_line() {
    let scratch = with_cluster();
    let whole = scratch.read("cluster.txt");
    for (text, words) in [
        (&whole[..whole.rfind("caguid").unwrap()], ["f:32", "cut off"]),
        (&whole.replacen("[3]\t\t", "[5]\t\t", 1), ["f:12", "leads elsewhere"]),
        (&scratch.read("ports.txt")[..150], ["f:2", "cut off"]),
        (&scratch.read("tables.txt"), ["f:1", "topology.tables"]),
        ("SwitchName=a Nodes=n[1-4]\nSwitchName=t Switches=a,b", ["f:2", "switch `b`"]),
        ("SwitchName=a Nodes=n[1-4", ["f:1", "not closed"]),
        ("SwitchName=a Nodes=n[1-99999999999]", ["f:1", "the limit"]),
        ("#\n# Topology file\n", ["f:1", "empty"]),
        ("n[1-4] a\nm a", ["f:1", "several names"]),
        ("My cluster\n", ["f:1", "both hosts"]),
        ("a b\nb c 100\n", ["f:2", "`100` needs a unit"]),
    ] {
        scratch.write("f", text).refuses("machine ./f", 2, &words);
    }
}

#[test]
fn a_job_runs_on_the_hosts_that_are_named() {
    let scratch = with_cluster();
    scratch.write("ping.goal", ping(0)).write("hosts", "node16\nnode01 # far away\n");
    let on = |hosts: &str| {
        time(&scratch, &format!("ping.goal --machine cluster.txt --placement {hosts}"))
    };
    assert_eq!(on("node[01,05]") - on("node[01-02]"), 2.0 * 130.0);
    assert_eq!([on("hosts"), on("node16,node01")], [on("node[01,05]"); 2]);
    let line = "run ping.goal --machine cluster.txt --placement";
    scratch.refuses(&format!("{line} node[16-17]"), 2, &["no host `node17`"]);
    let cut = "--set link.failed.between=leaf1-spine1,spine2-leaf1";
    scratch.refuses(&format!("{line} hosts {cut}"), 2, &["in two", "`node01` on router `leaf1`"]);
}

#[test]
fn tables_are_followed_and_a_changed_file_is_not_taken_for_the_old_one() {
    let scratch = with_cluster();
    let line = format!(
        "{JOB} --machine cluster.txt --routing table --set topology.tables=tables.txt --out out"
    );
    let first = time(&scratch, &line);
    // All that leaf1 sends away now takes one cable: 4 x 12 messages of 8 packets.
    let tables = scratch.read("tables.txt");
    let (own, others) = tables.split_at(tables.find("dumped").unwrap());
    let narrow = [" 006 :", " 007 :", " 008 :"]
        .iter()
        .fold(own.to_owned(), |it, port| it.replace(port, " 005 :"));
    scratch.write("tables.txt", narrow + others);
    let second = time(&scratch, &format!("{line} --force"));
    assert!(first < 384.0 * 330.24 && second > 384.0 * 330.24, "{first}, {second}");

    scratch.write("tables.txt", tables.replacen("0x001a 008", "0x001a 255", 1));
    let words = ["tables.txt:1", "`node16`", "`leaf1` has no entry"];
    scratch.refuses(&format!("run {line} --force"), 2, &words);
}

#[test]
fn the_report_has_the_files_names_as_text() {
    let scratch = with_cluster();
    scratch.write("named.txt", scratch.read("cluster.txt").replace("leaf3", "</script>leaf3"));
    scratch.ok(&format!("run {JOB} --machine named.txt --out out --report"));
    let page = scratch.read("out/report.html");
    assert_mentions(&page, &["(\\u003c/script>leaf3)", "(spine2)", "\"node0"]);
    assert!(!page.contains("</script>leaf3"));
}

#[test]
fn the_ideal_model_is_a_bound_where_nics_differ_in_rate() {
    let host = |at| format!("n{at} leaf{} {} Gb/s\n", at / 16, if at % 32 < 12 { 16 } else { 32 });
    let uplinks = (0..64).map(|at| format!("leaf{} spine 32 Gb/s\n", at / 16));
    let scratch = Scratch::new();
    scratch.write("e.txt", (0..64).map(host).chain(uplinks).collect::<String>());
    let line = "gen:alltoall,ranks=64,bytes=16KiB --machine e.txt";
    assert!(time(&scratch, &format!("{line} --model ideal")) < 1.02 * time(&scratch, line));
}

#[test]
fn stripes_follow_the_rates_of_their_nics_and_the_order_of_lines_decides_no_rail() {
    let scratch = Scratch::new();
    let lines = ["a fast 400Gb/s", "a slow 100Gb/s", "b fast 400Gb/s", "b slow 100Gb/s"];
    for order in [[0, 1, 2, 3], [0, 1, 3, 2]] {
        let cables = order.map(|line| lines[line]).join("\n");
        scratch.write("mix.txt", format!("hosts: a b\n{cables}\nfast slow 1Gb/s\n"));
        let row = scratch.json("run gen:shift,ranks=2,bytes=64MiB --machine mix.txt");
        let on_the_wire = 8.0 * 16384.0 * 4128.0 / 500.0;
        assert_close(&row["completion_time_ns"], on_the_wire, 0.005 * on_the_wire);
    }
}
