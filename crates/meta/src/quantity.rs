//! Resource quantities such as `100m` and `1.5Gi`: exact values and their canonical text.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::fmt;
use std::str::FromStr;

const DECIMAL: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];
const BINARY: [&str; 7] = ["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
/// The finest step is a billionth; anything smaller rounds up to it.
const NANO: i32 = -9;

/// An exact amount that remembers which family of suffixes it was written in. Comparison goes by amount alone.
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
    #[error("quantities must match the regular expression '^([+-]?[0-9.]+)([eEinumkKMGTP]*[-+]?[0-9]*)$'")]
    Form,
    /// The suffix is unknown.
    #[error("unable to parse quantity's suffix")]
    Suffix,
}

/// The pieces of a quantity's text.
struct Written<'a> {
    negative: bool,
    whole: &'a str,
    fraction: &'a str,
    format: Format,
    /// Of 1024 for the binary format, else of 10.
    power: i32,
}

impl Quantity {
    /// The text that Kubernetes stores for `text`.
    pub fn canonical(text: &str) -> Result<Cow<'_, str>, QuantityError> {
        let written = Written::read(text)?;
        Ok(if written.is_kept() { Cow::Borrowed(text) } else { Cow::Owned(written.amount().to_string()) })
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

    /// Rounded away from zero to thousandths, as resource lists are stored.
    pub fn rounded_to_milli(self) -> Self {
        if self.exponent >= -3 { self } else { Self::new(self.in_units_of(-3), -3, self.format) }
    }

    fn new(mut digits: i128, mut exponent: i32, format: Format) -> Self {
        while digits != 0 && digits % 10 == 0 {
            (digits, exponent) = (digits / 10, exponent.saturating_add(1));
        }
        Self { digits, exponent: if digits == 0 { 0 } else { exponent }, format }
    }

    /// The amount as a count of `10^unit`, rounded away from zero; saturates.
    fn in_units_of(self, unit: i32) -> i128 {
        let factor = 10_i128.checked_pow(self.exponent.abs_diff(unit));
        if self.exponent >= unit {
            return self.digits.saturating_mul(factor.unwrap_or(i128::MAX));
        }
        let size = factor.map_or(1, |factor| self.digits.unsigned_abs().div_ceil(factor.unsigned_abs()));
        self.digits.signum() * size as i128
    }
}

fn saturate(amount: i128) -> i64 {
    amount.clamp(i64::MIN.into(), i64::MAX.into()) as i64
}

impl<'a> Written<'a> {
    fn read(text: &'a str) -> Result<Self, QuantityError> {
        let digits = |text: &'a str| text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
        let (whole, rest) = digits(text.strip_prefix(['+', '-']).unwrap_or(text));
        let (fraction, suffix) = rest.strip_prefix('.').map_or(("", rest), digits);
        let tail = suffix.trim_start_matches(|c| "eEinumkKMGTP".contains(c));
        if text.is_empty() || !digits(tail.strip_prefix(['+', '-']).unwrap_or(tail)).1.is_empty() {
            return Err(QuantityError::Form);
        }
        let (format, power) = if let Some(index) = DECIMAL.iter().position(|known| *known == suffix) {
            (Format::Decimal, NANO + 3 * index as i32)
        } else if let Some(index) = BINARY.iter().position(|known| *known == suffix) {
            (Format::Binary, index as i32)
        } else {
            let power = suffix.strip_prefix(['e', 'E']).and_then(|power| power.parse().ok());
            (Format::Exponent, power.ok_or(QuantityError::Suffix)?)
        };
        Ok(Self { negative: text.starts_with('-'), whole: whole.trim_start_matches('0'), fraction, format, power })
    }

    /// Kubernetes leaves text that looks canonical as it is, even with a plus sign or as `1.500`.
    fn is_kept(&self) -> bool {
        let length = self.whole.len() + self.fraction.len();
        if self.whole.is_empty() || length > 18 {
            return false;
        }
        if self.format == Format::Binary {
            let fits = length as i32 + 3 * self.power <= 14;
            return fits && self.fraction.is_empty() && self.whole.parse::<u64>().is_ok_and(|whole| whole % 8 != 0);
        }
        let scale = self.power.saturating_sub(self.fraction.len() as i32);
        let mut last = self.whole.bytes().chain(self.fraction.bytes()).rev().take(3);
        scale >= NANO && scale % 3 == 0 && last.any(|digit| digit != b'0')
    }

    fn amount(&self) -> Quantity {
        // Leaves room in an i128 to multiply by the suffix; further digits only round up.
        let room = if self.format == Format::Binary { 10_i128.pow(19) } else { 10_i128.pow(34) };
        let (mut digits, mut exponent, mut inexact) = (0_i128, -(self.fraction.len() as i32), false);
        for digit in self.whole.bytes().chain(self.fraction.bytes()).map(|byte| i128::from(byte - b'0')) {
            if digits < room {
                digits = digits * 10 + digit;
            } else {
                (exponent, inexact) = (exponent + 1, inexact || digit != 0);
            }
        }
        digits += i128::from(inexact);
        let mut size = match self.format {
            Format::Binary => Quantity::new(digits << (10 * self.power), exponent, self.format),
            _ => Quantity::new(digits, exponent.saturating_add(self.power), self.format),
        };
        if size.exponent < NANO {
            size = Quantity::new(size.in_units_of(NANO), NANO, self.format);
        }
        if self.format == Format::Binary {
            size = size.min(Quantity::new(i64::MAX.into(), 0, self.format));
        }
        if self.negative { -size } else { size }
    }
}

impl FromStr for Quantity {
    type Err = QuantityError;

    fn from_str(text: &str) -> Result<Self, QuantityError> {
        Written::read(text).map(|written| written.amount())
    }
}

impl fmt::Display for Quantity {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut whole = self.in_units_of(0);
        if self.format == Format::Binary && self.is_whole() && whole.unsigned_abs() >= 1024 {
            let mut power = 0;
            while whole % 1024 == 0 && power + 1 < BINARY.len() {
                (whole, power) = (whole / 1024, power + 1);
            }
            return write!(out, "{whole}{}", BINARY[power]);
        }
        let padding = self.exponent.rem_euclid(3);
        let exponent = self.exponent - padding;
        write!(out, "{}{}", self.digits, &"00"[..padding as usize])?;
        match DECIMAL.get((exponent / 3 + 3) as usize) {
            Some(suffix) if self.format != Format::Exponent || exponent == 0 => out.write_str(suffix),
            _ => write!(out, "e{exponent}"),
        }
    }
}

impl std::ops::Neg for Quantity {
    type Output = Self;

    fn neg(self) -> Self {
        Self { digits: self.digits.saturating_neg(), ..self }
    }
}

impl std::ops::Add for Quantity {
    type Output = Self;

    /// Saturates near 10^38 of the finer operand's last digit.
    fn add(self, other: Self) -> Self {
        let unit = self.exponent.min(other.exponent);
        let format = if self.digits == 0 { other.format } else { self.format };
        Self::new(self.in_units_of(unit).saturating_add(other.in_units_of(unit)), unit, format)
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
mod tests {
    use super::*;

    #[test]
    fn text_becomes_canonical() {
        let cases = [
            ("0.5", "500m"),
            ("1000m", "1"),
            ("1.5", "1500m"),
            ("1024Mi", "1Gi"),
            ("1.5Gi", "1536Mi"),
            ("2000", "2k"),
            ("1e3", "1e3"),
            ("12e2", "1200"),
            ("0Gi", "0"),
            ("-0.5Ki", "-512"),
            ("0.1n", "1n"),
            ("1.1Ki", "1126400m"),
            ("100Ei", "9223372036854775807"),
            ("1e-2000000000", "1e-9"),
            ("+1", "+1"),
        ];
        for (text, want) in cases {
            assert_eq!(Quantity::canonical(text).as_deref(), Ok(want), "{text}");
        }
        for (text, want) in [("", QuantityError::Form), ("1GB", QuantityError::Form), ("1K", QuantityError::Suffix)] {
            assert_eq!(Quantity::canonical(text), Err(want), "{text}");
        }
    }

    #[test]
    fn printing_keeps_the_amount() {
        let mut random = fastrand::Rng::with_seed(7);
        let suffixes = [&DECIMAL[..], &BINARY[..], &["e5", "E-4", "e2000000000"]].concat();
        for _ in 0..5000 {
            let suffix = suffixes[random.usize(..suffixes.len())];
            let text = format!("{}.{}{suffix}", random.i64(..) >> random.u32(..63), random.u32(..) >> random.u32(..32));
            let amount: Quantity = text.parse().unwrap();
            assert_eq!(amount.to_string().parse(), Ok(amount), "{text}");
            assert_eq!((amount - amount).sign(), 0, "{text}");
        }
    }
}
