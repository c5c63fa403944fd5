//! Quantities with any number of digits.

use std::cmp::Ordering;
use std::fmt;
use std::ops::{Add, AddAssign, Neg, Sub};
use std::str::FromStr;
use std::sync::Arc;

use super::{
    BINARY, Format, Literal, MAX_DIGITS, NANO, Quantity, QuantityError, signed_text, spell,
};

const LIMB_DIGITS: i64 = 9;
const BASE: i64 = 1_000_000_000;
/// How many limbs are written out. That is well over [`BigQuantity::LONGEST_TEXT`] digits.
const SHOWN_LIMBS: i64 = 256;

/// A [`Quantity`] whose sums and comparisons are always exact. An ordinary amount allocates nothing.
#[derive(Clone, Debug)]
pub struct BigQuantity(Form);

#[derive(Clone, Debug)]
enum Form {
    Small(Quantity),
    /// The limbs rise in place, and none is zero. Only what was written takes room, even in `1e2000000000` plus `1`.
    Large(Arc<[Limb]>, Format),
}

/// `count` times `BASE^place` billionths. The count is nearer to zero than `BASE`, and limbs may differ in sign: all
/// below one are together less than its unit, so the highest has the sign of the whole.
#[derive(Clone, Copy, Debug)]
struct Limb {
    place: i64,
    count: i64,
}

impl BigQuantity {
    /// Validation refuses a resource's amount of more characters. That bounds the work of a sum, and means that a
    /// text which had to be cut is never stored.
    pub const LONGEST_TEXT: usize = 1000;

    /// The nearest `Quantity` away from zero.
    pub fn rounded(&self) -> Quantity {
        match &self.0 {
            Form::Small(small) => *small,
            Form::Large(..) => self.to_string().parse().unwrap_or_default(),
        }
    }

    /// -1, 0 or 1.
    pub fn sign(&self) -> i8 {
        match &self.0 {
            Form::Small(small) => small.sign(),
            Form::Large(limbs, _) => sign(limbs) as i8,
        }
    }

    /// The memory that it owns, which the work of a sum or a comparison goes by.
    pub fn heap_bytes(&self) -> usize {
        match &self.0 {
            Form::Small(_) => 0,
            Form::Large(limbs, _) => size_of_val(&**limbs),
        }
    }

    /// Rounded away from zero to thousandths, as resource lists are stored.
    pub fn rounded_to_milli(&self) -> Self {
        self.rounded_to(-3)
    }

    /// Rounded away from zero to a whole amount.
    pub fn rounded_to_whole(&self) -> Self {
        self.rounded_to(0)
    }

    fn rounded_to(&self, unit: i32) -> Self {
        let (limbs, format) = match &self.0 {
            Form::Small(small) => return small.rounded_to(unit).into(),
            Form::Large(limbs, format) => (limbs, *format),
        };

        let fraction = limbs
            .first()
            .filter(|limb| limb.place == 0)
            .map_or(0, |limb| limb.count);
        let missing = (-sign(limbs) * fraction).rem_euclid(10_i64.pow(unit.abs_diff(NANO)));
        Self(Form::Large(
            sum(
                limbs,
                &[Limb {
                    place: 0,
                    count: sign(limbs) * missing,
                }],
            ),
            format,
        ))
    }

    fn format(&self) -> Format {
        match &self.0 {
            Form::Small(small) => small.format,
            Form::Large(_, format) => *format,
        }
    }

    fn limbs(&self) -> Arc<[Limb]> {
        match &self.0 {
            Form::Small(small) => {
                let digits: Vec<_> = small
                    .digits
                    .unsigned_abs()
                    .to_string()
                    .bytes()
                    .rev()
                    .map(|it| it - b'0')
                    .collect();
                limbs_of(small.digits < 0, &digits, small.exponent)
            }
            Form::Large(limbs, _) => limbs.clone(),
        }
    }
}

fn sign(limbs: &[Limb]) -> i64 {
    limbs.last().map_or(0, |highest| highest.count.signum())
}

/// For decimal digits that start with the last.
fn limbs_of(negative: bool, digits: &[u8], exponent: i32) -> Arc<[Limb]> {
    let mut limbs: Vec<Limb> = Vec::new();
    for (digit, position) in digits
        .iter()
        .zip(i64::from(exponent) - i64::from(NANO)..)
        .filter(|(it, _)| **it != 0)
    {
        let place = position / LIMB_DIGITS;
        let size = i64::from(*digit) * 10_i64.pow((position % LIMB_DIGITS) as u32);
        let count = if negative { -size } else { size };
        match limbs.last_mut() {
            Some(last) if last.place == place => last.count += count,
            _ => limbs.push(Limb { place, count }),
        }
    }
    limbs.into()
}

fn sum(left: &[Limb], right: &[Limb]) -> Arc<[Limb]> {
    let mut sides = [left, right].map(|side| side.iter().peekable());
    let mut limbs = Vec::with_capacity(left.len() + right.len());
    let mut carry = Limb { place: 0, count: 0 };

    loop {
        let next = sides
            .iter_mut()
            .filter_map(|side| Some(side.peek()?.place))
            .min();
        let Some(place) = (carry.count != 0).then_some(carry.place).or(next) else {
            return limbs.into();
        };

        let here = sides
            .iter_mut()
            .filter_map(|side| side.next_if(|limb| limb.place == place));
        let total = carry.count + here.map(|limb| limb.count).sum::<i64>();
        if total % BASE != 0 {
            limbs.push(Limb {
                place,
                count: total % BASE,
            });
        }
        carry = Limb {
            place: place + 1,
            count: total / BASE,
        };
    }
}

/// The decimal digits of the size from the last, without zeros at either end, and their exponent. Limbs that lie more
/// than [`SHOWN_LIMBS`] below the highest count as a single unit there.
fn decimal(limbs: &[Limb], highest: i64) -> (Vec<u8>, i64) {
    let lowest = (highest - SHOWN_LIMBS).max(0);
    let (cut, shown) = limbs.split_at(limbs.partition_point(|limb| limb.place < lowest));
    let mut counts = vec![0; (highest - lowest + 2) as usize];
    counts[0] = sign(cut);
    shown
        .iter()
        .for_each(|limb| counts[(limb.place - lowest + 1) as usize] = limb.count);

    let mut digits = Vec::new();
    let mut borrow = 0;
    for count in counts {
        let size = count * sign(limbs) + borrow;
        borrow = size.div_euclid(BASE);
        digits.extend(
            (0..LIMB_DIGITS as u32)
                .map(|power| (size.rem_euclid(BASE) / 10_i64.pow(power) % 10) as u8),
        );
    }

    drop_leading_zeros(&mut digits);
    let zeros = digits.iter().take_while(|digit| **digit == 0).count();
    (
        digits.split_off(zeros),
        (lowest - 1) * LIMB_DIGITS + i64::from(NANO) + zeros as i64,
    )
}

fn drop_leading_zeros(digits: &mut Vec<u8>) {
    digits.truncate(
        digits
            .iter()
            .rposition(|digit| *digit != 0)
            .map_or(0, |first| first + 1),
    );
}

/// The text of a whole amount, with the largest binary suffix that divides it.
fn spell_binary(negative: bool, mut digits: Vec<u8>) -> String {
    let mut power = 0;
    while power + 1 < BINARY.len() {
        let mut quotient = digits.clone();
        let mut remainder = 0;
        for digit in quotient.iter_mut().rev() {
            remainder = remainder * 10 + u32::from(*digit);
            *digit = (remainder / 1024) as u8;
            remainder %= 1024;
        }
        if remainder != 0 {
            break;
        }
        digits = quotient;
        power += 1;
    }

    drop_leading_zeros(&mut digits);
    signed_text(negative, &digits) + BINARY[power]
}

impl fmt::Display for BigQuantity {
    /// A text of over 2,000 digits is cut, and still longer than [`Self::LONGEST_TEXT`].
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (limbs, format) = match &self.0 {
            Form::Small(small) => return small.fmt(out),
            Form::Large(limbs, format) => (limbs, *format),
        };
        let Some(highest) = limbs.last().map(|limb| limb.place) else {
            return out.write_str("0");
        };

        let negative = sign(limbs) < 0;
        let (digits, exponent) = decimal(limbs, highest);
        let exponent = i32::try_from(exponent).unwrap_or(i32::MAX);
        let is_whole_and_large = exponent >= 0 && digits.len() + exponent as usize > 4;
        out.write_str(&match format {
            // The other formats would write out every zero.
            _ if highest > SHOWN_LIMBS => spell(negative, &digits, exponent, Format::Exponent),
            Format::Binary if is_whole_and_large => {
                spell_binary(negative, [vec![0; exponent as usize], digits].concat())
            }
            Format::Binary if exponent >= 0 => {
                let size = spell(negative, &digits, exponent, Format::Decimal)
                    .parse()
                    .unwrap_or_default();
                Quantity { format, ..size }.to_string()
            }
            _ => spell(negative, &digits, exponent, format),
        })
    }
}

impl FromStr for BigQuantity {
    type Err = QuantityError;

    fn from_str(text: &str) -> Result<Self, QuantityError> {
        let literal = Literal::read(text)?;
        // A binary amount is capped at 64 bits, and never rounded.
        if text.len() <= MAX_DIGITS || literal.format == Format::Binary {
            return Ok(literal.amount().into());
        }

        let (digits, exponent) = literal.exact();
        Ok(Self(Form::Large(
            limbs_of(literal.negative, &digits, exponent),
            literal.format,
        )))
    }
}

impl From<Quantity> for BigQuantity {
    fn from(small: Quantity) -> Self {
        Self(Form::Small(small))
    }
}

impl Default for BigQuantity {
    fn default() -> Self {
        Quantity::default().into()
    }
}

impl Neg for &BigQuantity {
    type Output = BigQuantity;

    fn neg(self) -> BigQuantity {
        BigQuantity(match &self.0 {
            Form::Small(small) => Form::Small(-*small),
            Form::Large(limbs, format) => Form::Large(
                limbs
                    .iter()
                    .map(|limb| Limb {
                        count: -limb.count,
                        ..*limb
                    })
                    .collect(),
                *format,
            ),
        })
    }
}

impl Add for &BigQuantity {
    type Output = BigQuantity;

    fn add(self, other: Self) -> BigQuantity {
        if let (Form::Small(left), Form::Small(right)) = (&self.0, &other.0)
            && let Some(sum) = left
                .checked_add(*right)
                .filter(|sum| sum.magnitude() <= MAX_DIGITS as i32)
        {
            return sum.into();
        }

        let format = if self.sign() == 0 {
            other.format()
        } else {
            self.format()
        };
        BigQuantity(Form::Large(sum(&self.limbs(), &other.limbs()), format))
    }
}

impl AddAssign<&Self> for BigQuantity {
    fn add_assign(&mut self, other: &Self) {
        *self = &*self + other;
    }
}

impl Sub for &BigQuantity {
    type Output = BigQuantity;

    fn sub(self, other: Self) -> BigQuantity {
        Add::add(self, &-other)
    }
}

impl Ord for BigQuantity {
    fn cmp(&self, other: &Self) -> Ordering {
        match (&self.0, &other.0) {
            (Form::Small(left), Form::Small(right)) => left.cmp(right),
            _ => (self - other).sign().cmp(&0),
        }
    }
}

impl PartialOrd for BigQuantity {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for BigQuantity {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for BigQuantity {}

#[cfg(test)]
mod tests {
    use super::*;

    fn big(text: &str) -> BigQuantity {
        text.parse().unwrap()
    }

    fn total(terms: &str) -> BigQuantity {
        terms
            .split(' ')
            .fold(BigQuantity::default(), |sum, term| &sum + &big(term))
    }

    #[test]
    fn sums_are_spelt_as_by_kubernetes() {
        let cases = [
            ("1Gi 1m", "1073741824001m"),
            ("1e40 1", "10000000000000000000000000000000000000001"),
            ("1Ki 1e40", "9765625000000000000000000000000000001Ki"),
            ("1e40 1e40", "20e39"),
            ("1500E 1e40", "10000000000000000001500E"),
            ("1e40 -1", "9999999999999999999999999999999999999999"),
            (
                "-1e40 1n",
                "-9999999999999999999999999999999999999999999999999e-9",
            ),
            ("1Ki 1e40 -1e40", "1Ki"),
            ("1e2000000000 5 -1e2000000000", "5"),
            ("1e40 -1e40", "0"),
        ];
        for (terms, want) in cases {
            assert_eq!(total(terms).to_string(), want, "{terms}");
        }
    }

    #[test]
    fn a_text_that_is_cut_is_short_enough_to_send_and_too_long_to_store() {
        for terms in ["1 1e2000000000", "1Ki 1e5000", "1e2147483647 -1"] {
            let text = total(terms).to_string();
            assert!(
                (BigQuantity::LONGEST_TEXT + 1..2400).contains(&text.len()),
                "{terms}: {text}"
            );
        }
        assert!(total("1e2000000000 1n") > big("1e2000000000"));
        assert!(total("1e2000000000 -1n") < big("1e2000000000"));
    }

    #[test]
    fn rounding_goes_away_from_zero() {
        let cases = [
            ("1e40 1n", "1e40 1m", "1e40 1"),
            ("1e40 -1n", "1e40", "1e40"),
            ("-1e40 -1500u", "-1e40 -2m", "-1e40 -1"),
            ("1e40 2", "1e40 2", "1e40 2"),
            ("1500u", "2m", "1"),
        ];
        for (terms, milli, whole) in cases {
            assert_eq!(total(terms).rounded_to_milli(), total(milli), "{terms}");
            assert_eq!(total(terms).rounded_to_whole(), total(whole), "{terms}");
        }
    }

    #[test]
    fn limbs_add_and_order_as_integers_do() {
        let mut random = fastrand::Rng::with_seed(7);
        for _ in 0..5000 {
            let exponent = random.i32(-9..60);
            let [left, right] = [(); 2].map(|()| random.i128(..) >> random.u32(1..127));
            let amount = |digits: i128| big(&format!("{digits:+040}e{exponent}"));

            let sum = &amount(left) + &amount(right);
            assert_eq!(
                big(&sum.to_string()),
                amount(left + right),
                "{left} and {right} at {exponent}"
            );
            assert_eq!(
                amount(left).cmp(&amount(right)),
                left.cmp(&right),
                "{left} and {right} at {exponent}"
            );
        }
    }
}
