//! The arguments of an event, and the sizes that they give.

use serde::Deserialize;
use serde_json::Value;

use crate::error::Parsed;

/// An event's name and arguments. Their types change from release to release.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Arguments {
    #[serde(skip)]
    pub(super) name: String,
    pub(super) correlation: Value,
    pub(super) stream: Value,
    pub(super) wait_on_stream: Value,
    #[serde(rename = "wait_on_cuda_event_record_corr_id")]
    pub(super) recorded_by: Value,
    #[serde(rename = "Input Dims", alias = "Input dims")]
    pub(super) shapes: Value,
    #[serde(rename = "Input type")]
    pub(super) types: Value,
    #[serde(rename = "Concrete Inputs")]
    pub(super) scalars: Value,
    #[serde(rename = "Collective name")]
    pub(super) collective: Value,
    #[serde(rename = "In msg nelems")]
    pub(super) elements_in: Value,
    #[serde(rename = "Out msg nelems")]
    pub(super) elements_out: Value,
    pub(super) dtype: Value,
    #[serde(rename = "In split size")]
    pub(super) splits: Value,
    #[serde(rename = "Process Group Name")]
    pub(super) group: Value,
    #[serde(rename = "Process Group Ranks")]
    pub(super) members: Value,
    #[serde(rename = "Dst Rank")]
    pub(super) destination: Value,
    #[serde(rename = "Src Rank")]
    pub(super) source: Value,
}

/// The elements of a shape, or of a list of shapes.
pub(super) fn elements(shape: &Value) -> Option<u64> {
    let parts = shape.as_array()?;
    if parts.first().is_some_and(Value::is_array) {
        return parts.iter().try_fold(0u64, |sum, shape| sum.checked_add(elements(shape)?));
    }
    parts.iter().try_fold(1u64, |product, width| product.checked_mul(width.as_u64()?))
}

/// By the names of PyTorch and of C++.
pub(super) fn width(name: &Value) -> Parsed<u64> {
    let name = name.as_str().ok_or("its type of element is missing")?;
    Ok(match &*name.trim_start_matches("c10::").to_ascii_lowercase() {
        "complexdouble" | "complex<double>" => 16,
        "double" | "long" | "long int" | "long long" | "uint64" | "unsigned long"
        | "long unsigned int" | "complexfloat" | "complex<float>" => 8,
        "float" | "int" | "uint32" | "unsigned int" | "complexhalf" => 4,
        "half" | "bfloat16" | "short" | "short int" | "uint16" => 2,
        "byte" | "char" | "bool" | "signed char" | "unsigned char" => 1,
        other if other.starts_with("float8") || other.starts_with("float4") => 1,
        _ => return Err(format!("the size of a `{name:.60}` is not known")),
    })
}

/// A list that is written within a string. `None` if it is empty, or cut short.
pub(super) fn list<T: serde::de::DeserializeOwned>(value: &Value) -> Option<Vec<T>> {
    let list: Vec<T> =
        value.as_str().map_or_else(|| Vec::deserialize(value), serde_json::from_str).ok()?;
    (!list.is_empty()).then_some(list)
}

/// A group's ranks, of which everyone is an empty list. `None` if they are cut short.
pub(super) fn ranks(value: &Value) -> Option<Vec<u32>> {
    let is_empty = value == "[]" || value.as_array().is_some_and(Vec::is_empty);
    list(value).or_else(|| is_empty.then(Vec::new))
}

impl Arguments {
    /// Those of all an annotation's tensors.
    pub(super) fn input_bytes(&self) -> Parsed<Option<u64>> {
        let mut all = None;
        for (index, shape) in self.shapes.as_array().into_iter().flatten().enumerate() {
            let Some(elements) = elements(shape) else { return Ok(None) };
            all = Some(
                elements
                    .saturating_mul(width(&self.types[index])?)
                    .saturating_add(all.unwrap_or(0)),
            );
        }
        Ok(all)
    }

    pub(super) fn scalar(&self, index: usize) -> Option<u32> {
        self.scalars[index].as_str()?.parse().ok()
    }
}
