//! What a stored object shows in a table, worked out once.

use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use skiff_kinds::{Cell, Resource};
use skiff_meta::time::Timestamp;
use skiff_value::Value;

/// The start of a `TableRow` as JSON, with gaps for the cells that show an age.
pub(crate) struct Row {
    text: Box<[u8]>,
    /// Each with its place in the text.
    ages: Box<[(usize, Cell)]>,
    /// Whose columns it has. Those of a custom resource can change.
    resource: Weak<Resource>,
}

impl Row {
    pub(crate) fn new(
        resource: &Arc<Resource>,
        cells: impl Iterator<Item = Cell>,
        conditions: Option<Value>,
    ) -> Self {
        let mut text = br#"{"cells":["#.to_vec();
        let mut ages = Vec::new();
        for (index, cell) in cells.enumerate() {
            text.extend((index > 0).then_some(b','));
            match cell {
                Cell::Fixed(value) => value.write(&mut text),
                Cell::Age(..) => ages.push((text.len(), cell)),
            }
        }
        text.push(b']');

        if let Some(conditions) = conditions {
            text.extend_from_slice(br#","conditions":"#);
            conditions.write(&mut text);
        }

        Self {
            text: text.into(),
            ages: ages.into(),
            resource: Arc::downgrade(resource),
        }
    }

    /// Appends it, without its `object` and its closing brace.
    pub(crate) fn write(&self, now: Timestamp, out: &mut Vec<u8>) {
        let mut written = 0;
        for (place, age) in &self.ages {
            out.extend_from_slice(&self.text[written..*place]);
            age.at(now).write(out);
            written = *place;
        }
        out.extend_from_slice(&self.text[written..]);
    }
}

#[derive(Default)]
pub(crate) struct RowCache(Mutex<Option<Arc<Row>>>);

impl RowCache {
    pub(crate) fn get(&self, resource: &Arc<Resource>) -> Option<Arc<Row>> {
        let row = self.0.lock().clone();
        row.filter(|row| row.resource.as_ptr() == Arc::as_ptr(resource))
    }

    pub(crate) fn keep(&self, row: Row) -> Arc<Row> {
        self.0.lock().insert(Arc::new(row)).clone()
    }

    pub(super) fn footprint(&self) -> usize {
        let size = |row: &Arc<Row>| size_of::<Row>() + row.text.len() + size_of_val(&*row.ages);
        self.0.lock().as_ref().map_or(0, size)
    }
}
