//! Machine files: settings as TOML, read and written.

use std::fmt::Write;
use std::path::Path;

use tracewind_sim::{Family, Machine, Preset, Settings};

use super::config::{Change, Config};
use super::document::parse_document;
use super::fabric::Text;
use super::text::read_text;
use crate::error::Result;

/// The sections that describe hardware.
const HARDWARE: [&str; 6] = ["topology.", "link.", "switch.", "packet.", "node.", "nic."];

/// The preset called `name`, or else the machine file or the fabric of that name in `folder`.
pub(super) fn read_machine(name: &str, folder: &Path) -> Result<Config> {
    let path = folder.join(name);
    match name.parse() {
        Ok(preset) => return Ok(Config::of_preset(preset)),
        Err(unknown) if !path.exists() && !name.contains(['.', '/']) => return Err(unknown.into()),
        Err(_) => {}
    }

    let text = Text { path: &path, text: &read_text(&path)? };
    if !text.is_toml() {
        let mut config = Config::default();
        config.apply(&Change::graph(text)?)?;
        return Ok(config);
    }
    let (presets, items): (Vec<_>, Vec<_>) = parse_document(&path, text.text)?
        .flattened()?
        .into_iter()
        .partition(|item| item.key == "preset");
    let mut config = match presets.first() {
        Some(item) => Config::of_preset(item.blame(item.text()?.parse())?),
        None => Config::default(),
    };
    for item in &items {
        let change = Change::new(&item.key, &item.setting()?, item.folder());
        item.blame(change.and_then(|change| config.apply(&change)))?;
    }
    let machine_lines = items.into_iter().map(|item| (item.key, item.place)).collect();
    Ok(Config { machine_file: Some(path), machine_lines, ..config })
}

/// A machine file for `machine`: all of its hardware, each key explained, and those of the other
/// `given` settings that are not at their default.
pub fn machine_file(machine: &Machine, given: &Settings) -> String {
    let (resolved, defaults) = (machine.settings(), Settings::default());
    let get = |settings: &Settings, key: &str| settings.get(key).unwrap_or_default();
    // A class that is named would not follow a later change of `link.latency` or `link.bandwidth`.
    let common = |key: &str| {
        // On a graph those would also overrule what its links have of their own.
        let quantity = ["latency", "bandwidth"].into_iter().find(|name| key.ends_with(name));
        quantity
            .filter(|_| key.starts_with("link.") && resolved.family() != Family::Graph)
            .map(|name| get(resolved, &format!("link.local.{name}")))
    };
    let has_gpus = get(resolved, "gpu.fabric") != get(&defaults, "gpu.fabric");
    let lines = Settings::keys().filter_map(|(key, description)| {
        let hardware = HARDWARE.iter().any(|section| key.starts_with(section))
            || has_gpus && key.starts_with("gpu.");
        let value = get(if hardware { resolved } else { given }, key);
        let value = match common(key) {
            Some(common) if key.matches('.').count() == 1 => Some(common),
            Some(common) => (value != common).then_some(value),
            None if key.starts_with("topology.")
                || ["link.latency", "link.bandwidth"].contains(&key) =>
            {
                (value != "auto").then_some(value)
            }
            None => (hardware || value != get(&defaults, key)).then_some(value),
        };
        Some((key, value?, description))
    });
    write_toml(lines.collect())
}

/// A machine file that starts from a preset, and has only what it takes to get to `settings`.
pub fn changed_settings_file(preset: Preset, settings: &Settings) -> Result<String> {
    let (mut reached, mut values) = (preset.settings(), vec![("preset", preset.to_string())]);
    for (key, _) in Settings::keys() {
        let value = settings.get(key)?;
        if reached.get(key)? != value {
            reached.set(key, &value)?;
            values.push((key, value));
        }
    }
    Ok(settings_file(&values))
}

/// A machine file that holds these values and no others.
pub(crate) fn settings_file(values: &[(&'static str, String)]) -> String {
    write_toml(values.iter().map(|(key, value)| (*key, value.clone(), "")).collect())
}

fn write_toml(lines: Vec<(&str, String, &str)>) -> String {
    let mut sections = vec![("", String::new())];
    for (key, value, comment) in lines {
        let (section, key) = key.split_once('.').unwrap_or(("", key));
        let index = sections.iter().position(|&(name, _)| name == section).unwrap_or_else(|| {
            sections.push((section, format!("\n[{section}]\n")));
            sections.len() - 1
        });
        let number = value.parse::<f64>().is_ok_and(|number| number.abs() < 1e18);
        let bare = number || value.starts_with('[') || matches!(&*value, "true" | "false");
        let value = if bare { value } else { toml::Value::from(value).to_string() };
        let text = &mut sections[index].1;
        let _ = match comment {
            "" => writeln!(text, "{key} = {value}"),
            _ => writeln!(text, "{:<32} # {comment}", format!("{key} = {value}")),
        };
    }
    sections.into_iter().map(|(_, text)| text).collect()
}
