//! Reports a CEL expression that does not compile.

use skiff_cel::CompileError;
use skiff_meta::Problem;
use skiff_schema::Cursor;

/// Kubernetes reports a constant that fails to evaluate as an internal error, not as an invalid value.
pub(crate) fn report_compile_error(expression: Cursor, error: &CompileError) {
    match error {
        CompileError::Constant(_) => expression.report(|| Problem::Internal, error),
        _ => expression.invalid(error),
    }
}
