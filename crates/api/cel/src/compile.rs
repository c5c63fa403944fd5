//! Takes source text through the stages that make a program of it.

use crate::environment::Environment;
use crate::error::CompileError;
use crate::program::Program;
use crate::schema::Schema;
use crate::types::{self, Type};
use crate::{checker, constants, cost, parser, stack};

impl Environment {
    /// Parses and checks an expression. Its type must be exactly one of `results`, unless there are none.
    pub fn compile(&self, source: &str, results: &[Type]) -> Result<Program, CompileError> {
        self.compile_for(None, source, results)
    }

    /// `schema` has the fields of the [`Type::Declared`] among the variables.
    pub(crate) fn compile_for(
        &self,
        schema: Option<&dyn Schema>,
        source: &str,
        results: &[Type],
    ) -> Result<Program, CompileError> {
        let syntax =
            parser::parse(source).map_err(|flaw| CompileError::malformed(vec![flaw], source))?;
        let height = syntax.height;

        stack::with_room(height, move || {
            let checked = checker::check(self, schema, &syntax);
            let mut root = checked.map_err(|flaws| CompileError::malformed(flaws, source))?;
            if !results.is_empty() && !results.iter().any(|result| result.is_exactly(&root.ty)) {
                let wanted = types::listed(results, " or ");
                return Err(CompileError::WrongResult {
                    wanted,
                    found: root.ty.to_string(),
                });
            }

            let release = self.dialect.release;
            cost::assign(&mut root, release);
            constants::check(&root, release).map_err(CompileError::Constant)?;
            Ok(Program {
                root,
                height,
                release,
            })
        })
    }
}
