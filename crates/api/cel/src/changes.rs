//! What changed in Kubernetes' CEL between releases.

use skiff_release::{Span, Version};

/// The library of `sort`, `sortBy`, `distinct`, `flatten`, `reverse`, `slice` and `lists.range`.
pub(crate) const LIST_EXTENSIONS: Span = Span::since(Version::V1_34);

/// The library of `includes`.
pub(crate) const INCLUDES: Span = Span::since(Version::V1_37);

/// `lists.range` fails for a size that is negative or above a million.
pub(crate) const BOUNDED_RANGE: Span = Span::since(Version::V1_37);

/// `startsWith` and `endsWith` cost by their argument, and no longer by their receiver.
pub(crate) const AFFIX_COST: Span = Span::since(Version::V1_37);

/// `matches(text, pattern)` costs as much as `text.matches(pattern)`, and no longer one unit.
pub(crate) const MATCHES_FUNCTION_COST: Span = Span::since(Version::V1_37);

/// `.name` is the global variable even where a macro's variable hides it.
pub(crate) const LEADING_DOT: Span = Span::since(Version::V1_37);

/// The items of a set are compared as CEL values, and equality needs every item of a set or a keyed list to be met.
pub(crate) const UNORDERED_LISTS_BY_VALUE: Span = Span::since(Version::V1_37);

/// The value of a JSON patch may have an `Object` inside a list or a map.
pub(crate) const OBJECTS_INSIDE_PATCH_VALUES: Span = Span::since(Version::V1_37);
