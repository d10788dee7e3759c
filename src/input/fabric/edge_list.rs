//! An edge list: on each line two names, and perhaps a rate, a latency and the word `global`.

use std::collections::{HashMap, HashSet};

use tracewind_sim::{Adapter, Cable, Graph, LinkSpec, Switch, SwitchPort};
use tracewind_workload::{Bandwidth, Time};

use super::{Text, excerpt, natural_order};
use crate::error::{Error, Result, refuse};
use crate::input::Frame;
use crate::input::host_list::{MAX_HOSTS, expand};

/// What a heading may call the columns of the two ends, and how it may begin the names of a link's values.
const ENDS: [&[&str]; 2] = [&["from", "source", "src"], &["to", "target", "dst", "destination"]];
const VALUES: [&str; 7] = ["rate", "bandwidth", "bw", "speed", "latency", "delay", "class"];

#[derive(Clone, Copy)]
struct Edge<'a> {
    ends: [&'a str; 2],
    spec: LinkSpec,
    is_global: bool,
    line: usize,
}

struct Heading {
    /// Those of the two ends, and then those of the values.
    columns: Vec<usize>,
    /// For each of those, the unit that its name has in brackets.
    units: Vec<String>,
    /// How many there are in all.
    count: usize,
    separator: Option<char>,
}

impl Heading {
    /// Its own, if a line has that. Tabs may also just align a line, and are then not as many.
    fn separator_of(&self, line: &str) -> Option<char> {
        self.separator.filter(|&it| match it {
            '\t' => line.split('\t').count() == self.count,
            _ => line.contains(it),
        })
    }
}

/// What the edges were read from.
#[derive(Clone, Copy)]
enum List<'a> {
    Text(Text<'a>),
    /// Its lines are its records, counted from 1. Its hosts are on none.
    Frame(&'a Frame),
}

impl List<'_> {
    fn refuse(self, line: usize, cause: String) -> Error {
        match (self, line.checked_sub(1)) {
            (Self::Text(text), _) => text.refuse(line, cause),
            (Self::Frame(frame), Some(index)) => frame.blame(index, Error::Invalid(cause)),
            (Self::Frame(frame), None) => Error::Invalid(cause).within(&frame.name),
        }
    }

    /// What it calls a line, and its declaration of hosts.
    fn words(self) -> [&'static str; 2] {
        match self {
            Self::Text(_) => ["line", "line `hosts:`"],
            Self::Frame(_) => ["record", "`hosts`"],
        }
    }
}

/// The places of the characters that are not within quotes.
fn unquoted(line: &str) -> impl Iterator<Item = (usize, char)> {
    let mut is_quoted = false;
    line.char_indices().filter(move |&(_, letter)| {
        is_quoted ^= letter == '"';
        !is_quoted
    })
}

/// The line up to a `#` that begins a word. Where fields may hold spaces, it also has to end one, unlike that of `leaf #1`.
fn uncommented(line: &str, has_columns: bool) -> &str {
    let is_blank = |letter: Option<char>| letter.is_none_or(char::is_whitespace);
    let begins = |&(at, letter): &(usize, char)| {
        letter == '#'
            && is_blank(line[..at].chars().next_back())
            && (!has_columns || is_blank(line[at + 1..].chars().next()))
    };
    line[..unquoted(line).find(begins).map_or(line.len(), |(at, _)| at)].trim_end()
}

/// What parts a line's columns, unless that is any space.
fn separator(line: &str) -> Option<char> {
    [';', ','].into_iter().find(|&it| unquoted(line).any(|(_, letter)| letter == it))
}

fn fields(line: &str, separator: Option<char>) -> Vec<&str> {
    let parts =
        |&(_, letter): &(usize, char)| separator.map_or(letter.is_whitespace(), |it| it == letter);
    let (mut start, ends) = (0, unquoted(line).filter(parts).chain([(line.len(), ' ')]));
    let fields = ends
        .map(|(end, letter)| &line[std::mem::replace(&mut start, end + letter.len_utf8())..end]);
    let fields = fields.filter(|field| separator.is_some() || !field.is_empty());
    fields.map(|field| field.trim().trim_matches('"').trim()).collect()
}

/// If the fields are a heading, the columns of the two ends, and then those of the values.
fn columns(fields: &[&str]) -> Option<Vec<usize>> {
    let names: Vec<_> = fields.iter().map(|field| field.to_lowercase()).collect();
    let [from, to] = ENDS.map(|known| names.iter().position(|name| known.contains(&&**name)));
    let is_value = |&column: &usize| VALUES.iter().any(|it| names[column].starts_with(it));
    Some([from?, to?].into_iter().chain((0..names.len()).filter(is_value)).collect())
}

/// What each of these columns has in brackets, as in `Latency (ns)`.
fn units(names: &[&str], columns: &[usize]) -> Vec<String> {
    let unit = |&column: &usize| names[column].split(['(', ')', '[', ']']).nth(1);
    columns.iter().map(|column| unit(column).unwrap_or_default().trim().to_owned()).collect()
}

/// A field that is only a number takes its column's unit.
fn edge<'a>(fields: &[&'a str], units: &[String], line: usize) -> Result<Edge<'a>> {
    let [a, b, rest @ ..] = fields else { refuse!("a link needs the names of its two ends") };
    if a.is_empty() || b.is_empty() || a == b {
        refuse!("a link needs the names of two different ends");
    }
    let is_range =
        |name: &&&str| name.contains('[') && expand(name, MAX_HOSTS).is_ok_and(|all| all.len() > 1);
    if let Some(range) = [a, b].into_iter().find(is_range) {
        refuse!("`{}` stands for several names; give each link a line of its own", excerpt(range));
    }
    let mut edge = Edge { ends: [a, b], spec: LinkSpec::default(), is_global: false, line };
    // NetworkX writes `{}` for an edge without attributes.
    let is_number = |word: &str| word.parse::<f64>().is_ok();
    let words = rest.iter().zip(2..).flat_map(|(field, column)| {
        let unit = units.get(column).filter(|unit| is_number(field) && !unit.is_empty());
        field.split_whitespace().chain(unit.map(String::as_str))
    });
    let mut words = words.filter(|&word| word != "{}").peekable();
    while let Some(word) = words.next() {
        let unit = words.next_if(|&unit| is_number(word) && !is_number(unit));
        let value = [word, unit.unwrap_or_default()].concat();
        let (rate, latency) = (value.parse::<Bandwidth>().ok(), value.parse::<Time>().ok());
        let is_repeat = match (&*value.to_lowercase(), rate, latency) {
            (class @ ("global" | "local" | "node"), ..) => {
                std::mem::replace(&mut edge.is_global, class == "global")
            }
            (_, Some(rate), _) if (1.25e6..=1.25e14).contains(&rate.bytes_per_second()) => {
                edge.spec.bandwidth.replace(rate).is_some()
            }
            (_, _, Some(time)) if time <= Time::from_ns(1_000_000_000) && !is_number(&value) => {
                edge.spec.latency.replace(time).is_some()
            }
            _ if is_number(&value) => {
                refuse!("`{value}` needs a unit, as in `200 Gb/s` or `50 ns`")
            }
            _ if is_number(&word.replace(',', ".")) && word.contains(',') => {
                refuse!("`{}` needs a decimal point in place of its comma", excerpt(word))
            }
            _ => refuse!(
                "after its two ends a link may have a rate from `10 Mb/s` to `1000 Tb/s`, a latency \
                 of at most `1 s` and the word `global`; `{}` is none of these",
                excerpt(&value)
            ),
        };
        if is_repeat {
            refuse!("`{}` is the link's second value of its kind", excerpt(&value));
        }
    }
    Ok(edge)
}

/// Drops a first line that only counts the vertices and the edges of the rest.
fn drop_counts(edges: &mut Vec<Edge>) -> Option<String> {
    let (first, rest) = edges.split_first()?;
    let vertices: HashSet<_> = rest.iter().flat_map(|edge| edge.ends).collect();
    let is_counts = first.ends == [vertices.len(), rest.len()].map(|count| count.to_string());
    is_counts.then(|| format!("line {} counts the rest, and is no link", edges.remove(0).line))
}

/// Drops one of each two lines, if every link is listed from both its ends.
fn drop_mirrors(list: List, edges: &mut Vec<Edge>) -> Result<Option<String>> {
    let mut listed = HashMap::<_, Vec<_>>::new();
    edges.iter().for_each(|edge| listed.entry(edge.ends).or_default().push(*edge));
    let mirrors = |&[a, b]: &[_; 2]| listed.get(&[b, a]).map_or(&[][..], Vec::as_slice);
    if listed.iter().any(|(ends, own)| own.len() != mirrors(ends).len()) {
        return Ok(None);
    }
    let pairs = listed.iter().flat_map(|(ends, own)| own.iter().zip(mirrors(ends)));
    let unlike = pairs.filter(|(a, b)| (a.spec, a.is_global) != (b.spec, b.is_global));
    if let Some((line, other)) = unlike.map(|(a, b)| (a.line, b.line)).min() {
        let cause = format!(
            "{} {other} has this link the other way with other values, and a link is the same both ways",
            list.words()[0]
        );
        return Err(list.refuse(line, cause));
    }
    edges.retain(|edge| edge.ends[0] < edge.ends[1]);
    Ok(Some("every link is listed from both its ends, and counts once".to_owned()))
}

/// A name such as `leaf #1` is one of its own, but beside a `leaf` it is more likely that with a comment.
fn refuse_comments_in_names(text: Text, edges: &[Edge]) -> Result<()> {
    let names: HashSet<_> = edges.iter().flat_map(|edge| edge.ends).collect();
    for &Edge { ends: [_, name], line, .. } in edges {
        if name.split_once(" #").is_some_and(|(before, _)| names.contains(before.trim_end())) {
            let cause = format!(
                "`{}` could be a name, or a name and a comment; put a space after the `#` of a comment",
                excerpt(name)
            );
            return Err(text.refuse(line, cause));
        }
    }
    Ok(())
}

pub(super) fn read(text: Text) -> Result<Graph> {
    let (mut edges, mut declared) = (Vec::new(), None::<Vec<(String, usize)>>);
    let (mut graph, mut heading) = (Graph::default(), None::<Heading>);
    for (number, line) in text.lines().filter(|(_, line)| !line.starts_with("sep=")) {
        let blame = |error| text.blame(number, error);
        if let Some(list) = uncommented(line, false).strip_prefix("hosts:") {
            let hosts = declared.get_or_insert_default();
            let list = list.trim_end_matches([';', ',']);
            let more = expand(list, MAX_HOSTS - hosts.len()).map_err(blame)?;
            hosts.extend(more.into_iter().map(|host| (host, number)));
            continue;
        }
        let known = heading.as_ref().and_then(|heading| heading.separator_of(line));
        let separator = known.or_else(|| separator(uncommented(line, false)));
        let line = uncommented(line, separator.is_some());
        // A spreadsheet writes one tab between two columns, and tabs that align them are several.
        let of_heading =
            separator.or((line.contains('\t') && !line.contains("\t\t")).then_some('\t'));
        let names = fields(line, of_heading);
        if let Some(columns) = columns(&names) {
            let others = (0..names.len()).filter(|column| !columns.contains(column));
            let others = others
                .map(|column| names[column])
                .filter(|it| of_heading.is_some() && !it.is_empty());
            graph.notes.extend(others.map(passed_over));
            let units = units(&names, &columns);
            heading = Some(Heading { columns, units, count: names.len(), separator: of_heading });
            continue;
        }
        let mut fields = if separator == of_heading { names } else { fields(line, separator) };
        let mut units = &[][..];
        if let Some(heading) = heading.as_ref().filter(|_| separator.is_some()) {
            units = &heading.units;
            let columns = heading.columns.iter().copied().chain(heading.count..fields.len());
            fields = columns.map(|it| fields.get(it).copied().unwrap_or_default()).collect();
        }
        if fields.iter().any(|field| !field.is_empty()) {
            let within = format!("`{}`, read as part of an edge list", excerpt(line));
            edges.push(edge(&fields, units, number).map_err(|error| blame(error.within(&within)))?);
        }
    }
    if edges.is_empty() {
        return Err(text.refuse(1, "the edge list has no link"));
    }
    refuse_comments_in_names(text, &edges)?;
    graph.notes.extend(drop_counts(&mut edges));
    connect(List::Text(text), graph, edges, declared)
}

/// The same from a frame whose columns are named as in a heading.
pub(crate) fn read_edges(frame: &Frame, hosts: Option<&[String]>) -> Result<Graph> {
    let all = frame.records.columns();
    let names: Vec<_> = all.iter().map(|column| column.name().as_str()).collect();
    let Some(used) = columns(&names).filter(|_| frame.records.height() > 0) else {
        refuse!("{} needs the columns `source` and `target`, and a link", frame.name);
    };
    let others = (0..all.len()).filter(|column| !used.contains(column));
    let notes = others.map(|it| passed_over(names[it])).collect();
    let units = units(&names, &used);
    let cells = used.iter().map(|&it| frame.as_text(&all[it])).collect::<Result<Vec<_>>>()?;
    let edges = (0..frame.records.height()).map(|index| {
        let fields: Vec<_> = cells.iter().map(|it| it.get(index).unwrap_or_default()).collect();
        edge(&fields, &units, index + 1).map_err(|error| frame.blame(index, error))
    });
    let graph = Graph { name: frame.name.clone(), notes, ..Graph::default() };
    let declared = hosts.map(|hosts| hosts.iter().map(|host| (host.clone(), 0)).collect());
    connect(List::Frame(frame), graph, edges.collect::<Result<_>>()?, declared)
}

fn passed_over(column: &str) -> String {
    format!("the column `{}` was passed over", excerpt(column))
}

/// Adds the edges to a graph that has none. The hosts are those `declared`, each with its line.
fn connect(
    list: List,
    mut graph: Graph,
    mut edges: Vec<Edge>,
    declared: Option<Vec<(String, usize)>>,
) -> Result<Graph> {
    let [_, declaration] = list.words();
    graph.notes.extend(drop_mirrors(list, &mut edges)?);

    let mut degrees = HashMap::new();
    edges.iter().flat_map(|edge| edge.ends).for_each(|name| *degrees.entry(name).or_insert(0) += 1);
    let mut names: Vec<_> = degrees.keys().copied().collect();
    names.sort_by(|a, b| natural_order(a, b));
    let mut hosts = HashMap::new();
    match &declared {
        Some(declared) => {
            for (host, line) in declared {
                if !degrees.contains_key(&**host) {
                    return Err(list.refuse(*line, format!("host `{host}` has no link")));
                }
                hosts.entry(&**host).or_insert_with(|| add(&mut graph.hosts, host.clone()));
            }
        }
        None => {
            for &host in names.iter().filter(|&name| degrees[name] == 1) {
                hosts.insert(host, add(&mut graph.hosts, host.to_owned()));
            }
            graph.notes.push(match hosts.len() {
                0 => format!("it has no {declaration} and no end with just one link, so every switch gets nodes"),
                1 => format!("it has no {declaration}, so the only end with just one link is the host"),
                count => format!("it has no {declaration}, so the {count} ends with just one link are the hosts"),
            });
        }
    }
    let mut switches = HashMap::new();
    for &name in names.iter().filter(|&name| !hosts.contains_key(name)) {
        let switch = add(&mut graph.switches, Switch { name: name.to_owned(), guid: None });
        switches.insert(name, SwitchPort { switch, port: None });
    }
    let first_line = edges.first().map(|edge| edge.line).filter(|_| matches!(list, List::Text(_)));
    for Edge { ends: [a, b], spec, is_global, line } in edges {
        match (switches.get(a), switches.get(b)) {
            (Some(&a), Some(&b)) => graph.cables.push(Cable { ends: [a, b], spec, is_global }),
            (Some(&end), None) => {
                graph.adapters.push(Adapter { host: hosts[b], end, spec, lid: None })
            }
            (None, Some(&end)) => {
                graph.adapters.push(Adapter { host: hosts[a], end, spec, lid: None })
            }
            (None, None) => {
                let (a, b) = (excerpt(a), excerpt(b));
                let hint = match first_line == Some(line) {
                    true => "; if this line is a heading, call those two columns `from` and `to`",
                    false => "",
                };
                let cause =
                    format!("`{a}` and `{b}` are both hosts, and a link needs a switch{hint}");
                return Err(list.refuse(line, cause));
            }
        }
    }
    order_nics(&mut graph);
    Ok(graph)
}

/// A host's NICs are in the order of its lines, unless hosts on the same switches disagree in that.
fn order_nics(graph: &mut Graph) {
    let mut orders = vec![Vec::new(); graph.hosts.len()];
    graph.adapters.iter().for_each(|adapter| orders[adapter.host].push(adapter.end.switch));
    let mut firsts = HashMap::new();
    let agree = orders.iter().all(|order| {
        let mut switches = order.clone();
        switches.sort_unstable();
        *firsts.entry(switches).or_insert(order) == order
    });
    if !agree {
        let name = |adapter: &Adapter| &graph.switches[adapter.end.switch].name;
        graph.adapters.sort_by(|a, b| a.host.cmp(&b.host).then(natord::compare(name(a), name(b))));
        let note = "its hosts list their switches in different orders, so their NICs follow the switches' names";
        graph.notes.push(note.to_owned());
    }
}

/// Adds an item, and tells its position.
fn add<T>(items: &mut Vec<T>, item: T) -> usize {
    items.push(item);
    items.len() - 1
}
