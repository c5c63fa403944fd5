//! Resource quantities such as `100m` and `1.5Gi`: exact values and their canonical text.

mod big;

use std::borrow::Cow;
use std::cmp::Ordering;
use std::fmt;
use std::str::FromStr;

pub use self::big::BigQuantity;

const DECIMAL: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];
const BINARY: [&str; 7] = ["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
/// The finest step is a billionth; anything smaller rounds up to it.
const NANO: i32 = -9;
const MAX_DIGITS: usize = 35;

/// An amount that remembers which family of suffixes it was written in. Comparison goes by amount alone.
///
/// It is exact up to 35 digits, and rounds up beyond. What decides on a write, or is stored, takes a [`BigQuantity`].
#[derive(Clone, Copy, Debug, Default)]
pub struct Quantity {
    /// Has no trailing zeros.
    digits: i128,
    exponent: i32,
    format: Format,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum Format {
    #[default]
    Decimal,
    Binary,
    Exponent,
}

/// Why text is no quantity.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum QuantityError {
    /// It is not a number and a suffix.
    #[error(
        "quantities must match the regular expression '^([+-]?[0-9.]+)([eEinumkKMGTP]*[-+]?[0-9]*)$'"
    )]
    Form,
    /// The suffix is unknown.
    #[error("unable to parse quantity's suffix")]
    Suffix,
}

/// The pieces of a quantity's text.
struct Literal<'a> {
    negative: bool,
    whole: &'a str,
    fraction: &'a str,
    format: Format,
    /// Of 1024 for the binary format, else of 10.
    power: i32,
}

impl Quantity {
    /// Kubernetes' spelling of `text`, with the same amount. What it stores is [`Self::encoded`] of that.
    pub fn canonical(text: &str) -> Result<Cow<'_, str>, QuantityError> {
        let literal = Literal::read(text)?;
        Ok(if literal.is_kept() {
            Cow::Borrowed(text)
        } else {
            Cow::Owned(literal.canonical())
        })
    }

    /// Canonical text as Kubernetes writes it out. It has no suffix beyond `E` and writes none, so that it validates
    /// `1000E` as 10^21 and then stores `1`.
    #[inline]
    pub fn encoded(canonical: &str) -> &str {
        canonical
            .strip_suffix("000E")
            .map_or(canonical, |digits| digits.trim_end_matches("000"))
    }

    /// The power of ten by which Kubernetes would scale a 64-bit integer to hold `text`. `None` if it would take a big
    /// number. CEL's `isInteger` goes by this and not by the amount.
    pub fn int64_scale(text: &str) -> Option<i32> {
        Literal::read(text).ok()?.int64_scale()
    }

    /// Whether the amount is a 64-bit count of `10^scale`.
    pub fn fits_int64(self, scale: i32) -> bool {
        i64::try_from(self.in_units_of(scale)).is_ok()
    }

    /// A whole amount.
    pub fn from_whole(amount: i64) -> Self {
        Self::new(amount.into(), 0, Format::Decimal)
    }

    /// An amount in thousandths.
    pub fn from_milli(amount: i64) -> Self {
        Self::new(amount.into(), -3, Format::Decimal)
    }

    /// The whole amount, rounded away from zero; saturates.
    pub fn whole(self) -> i64 {
        saturate(self.in_units_of(0))
    }

    /// The amount in thousandths, rounded away from zero; saturates.
    pub fn milli(self) -> i64 {
        saturate(self.in_units_of(-3))
    }

    /// -1, 0 or 1.
    pub fn sign(self) -> i8 {
        self.digits.signum() as i8
    }

    /// Whether the amount has no fraction.
    pub fn is_whole(self) -> bool {
        self.exponent >= 0
    }

    /// Rounded away from zero to a count of `10^unit`.
    fn rounded_to(self, unit: i32) -> Self {
        if self.exponent >= unit {
            self
        } else {
            Self::new(self.in_units_of(unit), unit, self.format)
        }
    }

    /// `None` if the sum might not be exact.
    fn checked_add(self, other: Self) -> Option<Self> {
        let unit = self.exponent.min(other.exponent);
        let format = if self.digits == 0 {
            other.format
        } else {
            self.format
        };
        let counts = [self.in_units_of(unit), other.in_units_of(unit)];
        let fits = counts
            .iter()
            .all(|count| count.unsigned_abs() < 10_u128.pow(37));
        fits.then(|| Self::new(counts[0] + counts[1], unit, format))
    }

    fn new(mut digits: i128, mut exponent: i32, format: Format) -> Self {
        while digits != 0 && digits % 10 == 0 {
            digits /= 10;
            exponent = exponent.saturating_add(1);
        }
        Self {
            digits,
            exponent: if digits == 0 { 0 } else { exponent },
            format,
        }
    }

    /// The number of digits before the decimal point.
    fn magnitude(self) -> i32 {
        self.exponent.saturating_add(
            self.digits
                .unsigned_abs()
                .checked_ilog10()
                .map_or(0, |log| log as i32 + 1),
        )
    }

    /// The amount as a count of `10^unit`, rounded away from zero; saturates.
    fn in_units_of(self, unit: i32) -> i128 {
        let factor = 10_i128.checked_pow(self.exponent.abs_diff(unit));
        if self.exponent >= unit {
            return self.digits.saturating_mul(factor.unwrap_or(i128::MAX));
        }
        let size = factor.map_or(1, |factor| {
            self.digits.unsigned_abs().div_ceil(factor.unsigned_abs())
        });
        self.digits.signum() * size as i128
    }
}

fn saturate(amount: i128) -> i64 {
    amount.clamp(i64::MIN.into(), i64::MAX.into()) as i64
}

impl<'a> Literal<'a> {
    fn read(text: &'a str) -> Result<Self, QuantityError> {
        let digits = |text: &'a str| {
            text.split_at(
                text.find(|c: char| !c.is_ascii_digit())
                    .unwrap_or(text.len()),
            )
        };
        let (whole, rest) = digits(text.strip_prefix(['+', '-']).unwrap_or(text));
        let (fraction, suffix) = rest.strip_prefix('.').map_or(("", rest), digits);

        let tail = suffix.trim_start_matches(|c| "eEinumkKMGTP".contains(c));
        if text.is_empty()
            || !digits(tail.strip_prefix(['+', '-']).unwrap_or(tail))
                .1
                .is_empty()
        {
            return Err(QuantityError::Form);
        }

        let (format, power) = if let Some(index) = DECIMAL.iter().position(|known| *known == suffix)
        {
            (Format::Decimal, NANO + 3 * index as i32)
        } else if let Some(index) = BINARY.iter().position(|known| *known == suffix) {
            (Format::Binary, index as i32)
        } else {
            let power = suffix
                .strip_prefix(['e', 'E'])
                .and_then(|power| power.parse().ok());
            (Format::Exponent, power.ok_or(QuantityError::Suffix)?)
        };

        Ok(Self {
            negative: text.starts_with('-'),
            whole: whole.trim_start_matches('0'),
            fraction,
            format,
            power,
        })
    }

    fn int64_scale(&self) -> Option<i32> {
        let length = self.whole.len().max(1) + self.fraction.len();
        if self.format == Format::Binary {
            return (self.fraction.is_empty() && length + 3 * self.power as usize <= 14)
                .then_some(0);
        }
        Some(self.power.saturating_sub(self.fraction.len() as i32))
            .filter(|scale| length <= 18 && *scale >= NANO)
    }

    /// Kubernetes leaves text that looks canonical as it is, even with a plus sign or as `1.500`.
    fn is_kept(&self) -> bool {
        let Some(scale) = self.int64_scale().filter(|_| !self.whole.is_empty()) else {
            return false;
        };
        if self.format == Format::Binary {
            return self.whole.parse::<u64>().is_ok_and(|whole| whole % 8 != 0);
        }
        scale % 3 == 0 && self.digits().rev().take(3).any(|digit| digit != 0)
    }

    fn canonical(&self) -> String {
        let amount = self.amount();
        if self.format == Format::Binary || amount.fits_int64(0) {
            return amount.to_string();
        }

        let (digits, exponent) = self.exact();
        spell(self.negative, &digits, exponent, self.format)
    }

    fn digits(&self) -> impl DoubleEndedIterator<Item = u8> {
        self.whole
            .bytes()
            .chain(self.fraction.bytes())
            .map(|byte| byte - b'0')
    }

    /// The size, rounded up to billionths: its digits from the last, without zeros at either end, and their exponent.
    fn exact(&self) -> (Vec<u8>, i32) {
        let is_binary = self.format == Format::Binary;
        let mut exponent =
            if is_binary { 0 } else { self.power }.saturating_sub(self.fraction.len() as i32);
        let mut digits: Vec<_> = self.digits().rev().collect();
        if is_binary {
            multiply_and_add(&mut digits, 1 << (10 * self.power), 0);
        }

        if exponent < NANO {
            let surplus = digits.len().min(exponent.abs_diff(NANO) as usize);
            let is_inexact = digits.drain(..surplus).any(|digit| digit != 0);
            multiply_and_add(&mut digits, 1, is_inexact.into());
            exponent = NANO;
        }

        digits.truncate(
            digits
                .iter()
                .rposition(|digit| *digit != 0)
                .map_or(0, |first| first + 1),
        );
        let zeros = digits.iter().take_while(|digit| **digit == 0).count();
        digits.drain(..zeros);
        (digits, exponent.saturating_add(zeros as i32))
    }

    fn amount(&self) -> Quantity {
        let append = |number: i128, digit: u8| number * 10 + i128::from(digit);
        let size = match (self.int64_scale(), self.format) {
            (Some(_), Format::Binary) => Quantity::new(
                self.digits().fold(0, append) << (10 * self.power),
                0,
                self.format,
            ),
            (Some(scale), _) => Quantity::new(self.digits().fold(0, append), scale, self.format),
            (None, _) => {
                // Further digits do not fit. They round up what is compared and added, but not what is stored.
                let (digits, exponent) = self.exact();
                let (rest, leading) = digits.split_at(digits.len().saturating_sub(MAX_DIGITS));
                let number =
                    leading.iter().rev().copied().fold(0, append) + i128::from(!rest.is_empty());
                let size = Quantity::new(
                    number,
                    exponent.saturating_add(rest.len() as i32),
                    self.format,
                );
                if self.format == Format::Binary {
                    size.min(Quantity::new(i64::MAX.into(), 0, self.format))
                } else {
                    size
                }
            }
        };

        if self.negative { -size } else { size }
    }
}

/// The text of decimal digits that start with the last, which is not zero.
fn spell(negative: bool, digits: &[u8], exponent: i32, format: Format) -> String {
    let padding = exponent.rem_euclid(3);
    let suffix = suffix(format, exponent - padding);
    format!(
        "{}{}{suffix}",
        signed_text(negative, digits),
        &"00"[..padding as usize]
    )
}

fn signed_text(negative: bool, digits: &[u8]) -> String {
    negative
        .then_some('-')
        .into_iter()
        .chain(digits.iter().rev().map(|digit| char::from(b'0' + digit)))
        .collect()
}

/// For decimal digits that start with the last.
fn multiply_and_add(digits: &mut Vec<u8>, factor: u128, mut carry: u128) {
    for digit in digits.iter_mut() {
        carry += u128::from(*digit) * factor;
        *digit = (carry % 10) as u8;
        carry /= 10;
    }
    while carry > 0 {
        digits.push((carry % 10) as u8);
        carry /= 10;
    }
}

impl FromStr for Quantity {
    type Err = QuantityError;

    fn from_str(text: &str) -> Result<Self, QuantityError> {
        Literal::read(text).map(|literal| literal.amount())
    }
}

impl fmt::Display for Quantity {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut whole = self.in_units_of(0);
        if self.format == Format::Binary && self.is_whole() && whole.unsigned_abs() >= 1024 {
            let mut power = 0;
            while whole % 1024 == 0 && power + 1 < BINARY.len() {
                whole /= 1024;
                power += 1;
            }
            return write!(out, "{whole}{}", BINARY[power]);
        }

        let padding = self.exponent.rem_euclid(3);
        let exponent = self.exponent - padding;
        write!(
            out,
            "{}{}{}",
            self.digits,
            &"00"[..padding as usize],
            suffix(self.format, exponent)
        )
    }
}

/// For a multiple of three. Beyond `E` it keeps the amount with zeros, by which [`Quantity::encoded`] knows it.
fn suffix(format: Format, exponent: i32) -> Cow<'static, str> {
    match DECIMAL.get((exponent / 3 + 3) as usize) {
        Some(suffix) if format != Format::Exponent || exponent == 0 => Cow::Borrowed(suffix),
        None if format != Format::Exponent && exponent > 0 => {
            format!("{}E", "0".repeat(exponent as usize - 18)).into()
        }
        _ => format!("e{exponent}").into(),
    }
}

impl std::ops::Neg for Quantity {
    type Output = Self;

    fn neg(self) -> Self {
        Self {
            digits: self.digits.saturating_neg(),
            ..self
        }
    }
}

impl std::ops::Add for Quantity {
    type Output = Self;

    /// Exact up to 37 digits. Beyond that the operands are rounded away from zero.
    fn add(self, other: Self) -> Self {
        if let Some(sum) = self.checked_add(other) {
            return sum;
        }

        let unit = self.magnitude().max(other.magnitude()).saturating_sub(37);
        Self::new(
            self.in_units_of(unit)
                .saturating_add(other.in_units_of(unit)),
            unit,
            Format::Exponent,
        )
    }
}

impl std::ops::Sub for Quantity {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        std::ops::Add::add(self, -other)
    }
}

impl Ord for Quantity {
    fn cmp(&self, other: &Self) -> Ordering {
        let unit = self.exponent.min(other.exponent);
        self.in_units_of(unit).cmp(&other.in_units_of(unit))
    }
}

impl PartialOrd for Quantity {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Quantity {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Quantity {}

#[cfg(test)]
mod tests;
