//! The value behind the type `Quantity`.

use skiff_meta::BigQuantity;

/// A quantity as Kubernetes holds it. There `1000m` and `1Pi` are no integers, because of how they are kept.
#[derive(Clone, Debug)]
pub(crate) struct Amount {
    pub(crate) quantity: BigQuantity,
    /// See [`skiff_meta::Quantity::int64_scale`].
    pub(crate) scale: Option<i32>,
}

impl PartialEq for Amount {
    fn eq(&self, other: &Self) -> bool {
        self.quantity == other.quantity
    }
}

impl Amount {
    pub(crate) fn integer(&self) -> Option<i64> {
        let quantity = (self.scale? >= 0).then(|| self.quantity.rounded())?;
        quantity.fits_int64(0).then(|| quantity.whole())
    }

    /// A sum has the finer scale of the operands that are not zero.
    pub(crate) fn plus(&self, other: &Self) -> Self {
        let quantity = &self.quantity + &other.quantity;
        let scale = self.scale.zip(other.scale).map(|(ours, theirs)| {
            match (self.quantity.sign(), other.quantity.sign()) {
                (_, 0) => ours,
                (0, _) => theirs,
                _ => ours.min(theirs),
            }
        });
        Self {
            scale: scale.filter(|scale| quantity.rounded().fits_int64(*scale)),
            quantity,
        }
    }
}
