//! Slim Fly (Besta and Hoefler, SC 2014): 2q² routers, none more than two links from another.
//!
//! Router (s, x, y) has the number s·q² + x·q + y, where x and y are elements of the field of q elements.

use super::listed::{Joint, Listed, Outline, plain_nic_links};
use super::{LinkClass, Shape, check_size, product};
use crate::{Settings, SetupError};

/// Beyond this, a Slim Fly is past the limits on a machine.
const LARGEST_Q: u32 = 257;

pub(super) fn slim_fly(settings: &mut Settings, nodes: u32) -> Result<Listed, SetupError> {
    let degree = |q: u32| q + generator_exponents(q).len() as u32;
    let per_router = |q| {
        settings.nodes_per_router.unwrap_or_else(|| (degree(q).div_ceil(2) / settings.nics).max(1))
    };
    let q = settings.q.unwrap_or_else(|| {
        let holds = |&q: &u32| {
            product([2, q, q, per_router(q)]) >= u64::from(nodes)
                && (2 * q * q).is_multiple_of(settings.rails)
        };
        (3..LARGEST_Q).filter(|&q| prime_of(q).is_some()).find(holds).unwrap_or(LARGEST_Q)
    });
    let Some(prime) = prime_of(q) else {
        let next = (q..).find(|&q| prime_of(q).is_some()).unwrap_or(LARGEST_Q);
        return Err(SetupError::Machine(format!(
            "topology.q = {q} is not a prime or a power of one; the next that is, is {next}"
        )));
    };
    let (per_router, routers) = (per_router(q), 2 * q * q);
    let terminals = per_router * settings.nics;
    let (nodes, radix) = (product([routers, per_router]), terminals + degree(q));
    check_size(settings, nodes, routers.into(), terminals.into(), radix.into())?;
    settings.q = Some(q);
    settings.nodes_per_router = Some(per_router);

    let (field, exponents) = (Field::new(q, prime), generator_exponents(q));
    let router = |side: u32, x: u32, y: u32| (side * q + x) * q + y;
    let mut joints = Vec::new();
    for (x, y) in (0..q).flat_map(|x| (0..q).map(move |y| (x, y))) {
        for side in 0..2 {
            let others =
                exponents.iter().map(|exponent| field.add(y, field.power(exponent + side)));
            joints.extend(others.filter(|&other| other > y).map(|other| {
                Joint::new(router(side, x, y), router(side, x, other), LinkClass::Local)
            }));
        }
        // The line of slope x that crosses the axis at y is joined to each of its points.
        joints.extend((0..q).map(|across| {
            let point = router(0, across, field.add(field.multiply(x, across), y));
            Joint::new(point, router(1, x, y), LinkClass::Local)
        }));
    }
    let outline = Outline {
        shape: Shape::SlimFly { q, nodes_per_router: per_router },
        nic_links: plain_nic_links(routers, terminals),
        blocks: (0..routers).map(|router| router / q % q).collect(),
        leaves_per_group: q,
        // Each side takes half the groups of both kinds, and any two of different kinds have q links between them.
        bisection: Some((u64::from(q) * u64::from(q * q).div_ceil(2), LinkClass::Local)),
    };
    Ok(Listed::new(outline, joints))
}

/// The prime of which `number` is a power.
fn prime_of(number: u32) -> Option<u32> {
    let prime = (2..=number).find(|&factor| number.is_multiple_of(factor))?;
    (prime.pow(number.ilog(prime)) == number).then_some(prime)
}

/// The powers of a primitive element by which neighbours on side 0 differ. On side 1 each is one higher.
fn generator_exponents(q: u32) -> Vec<u32> {
    if q % 4 == 3 {
        let half = q.div_ceil(2);
        (0..half).step_by(2).chain((half - 1..q - 1).step_by(2)).collect()
    } else {
        (0..q - 1).step_by(2).collect()
    }
}

/// A finite field. An element's digits in base `prime` are the coefficients of a polynomial in ξ.
struct Field {
    prime: u32,
    size: u32,
    /// Those of ξ, which are all elements but 0.
    powers: Vec<u32>,
    /// By element.
    logarithms: Vec<u32>,
}

impl Field {
    /// Tries each value for the first power of ξ that has no digit, until ξ is primitive.
    fn new(size: u32, prime: u32) -> Self {
        let mut field =
            Self { prime, size, powers: Vec::new(), logarithms: vec![0; size as usize] };
        let powers_if = |overflow: u32| {
            let times_xi = |&element: &u32| {
                let (carry, shifted) = (element * prime / size, element * prime % size);
                Some((0..carry).fold(shifted, |sum, _| field.add(sum, overflow)))
            };
            let mut powers: Vec<_> =
                std::iter::successors(Some(1), times_xi).take(size as usize).collect();
            (powers.pop() == Some(1) && !powers[1..].contains(&1)).then_some(powers)
        };
        field.powers = (1..size).find_map(powers_if).expect("a field has a primitive element");
        for (&power, exponent) in field.powers.iter().zip(0..) {
            field.logarithms[power as usize] = exponent;
        }
        field
    }

    fn add(&self, a: u32, b: u32) -> u32 {
        let places = (0..self.size.ilog(self.prime)).map(|digit| self.prime.pow(digit));
        places.map(|place| (a / place + b / place) % self.prime * place).sum()
    }

    fn power(&self, exponent: u32) -> u32 {
        self.powers[exponent as usize % self.powers.len()]
    }

    fn multiply(&self, a: u32, b: u32) -> u32 {
        if a == 0 || b == 0 {
            return 0;
        }
        self.power(self.logarithms[a as usize] + self.logarithms[b as usize])
    }
}
