//! The OpenAPI document: what the handlers declare, and what all of them have in common.

use tidemark_protocol::Problem;
use utoipa::openapi::path::{Operation, ParameterBuilder, ParameterIn, PathItem};
use utoipa::openapi::schema::{AnyOfBuilder, ObjectBuilder, Schema};
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityRequirement, SecurityScheme};
use utoipa::openapi::{Content, Info, OpenApi, Ref, RefOr, Required, ResponseBuilder};
use utoipa::{PartialSchema, ToSchema};

/// Bytes as they are.
#[derive(ToSchema)]
#[schema(value_type = String, format = Binary)]
pub(super) struct Bytes(());

#[derive(utoipa::OpenApi)]
#[openapi(components(schemas(Problem)))]
struct Common;

pub(super) fn render(mut document: OpenApi) -> bytes::Bytes {
    document.merge(<Common as utoipa::OpenApi>::openapi());
    document.info = Info::new("Tidemark", env!("CARGO_PKG_VERSION"));
    document.security = Some(vec![SecurityRequirement::new("token", [""; 0])]);
    let bearer = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    let components = document.components.get_or_insert_default();
    components.add_security_scheme("token", bearer);
    components.schemas.values_mut().for_each(mend_optional_parts);

    for (route, mut item) in std::mem::take(&mut document.paths.paths) {
        // The star is the router's way to let a parameter hold slashes.
        let route = route.replace("{*", "{");
        let PathItem { get, put, post, delete, head, patch, options, .. } = &mut item;
        for operation in [get, put, post, delete, head, patch, options].into_iter().flatten() {
            complete(operation, &route);
        }
        document.paths.paths.insert(route, item);
    }
    document.to_json().expect("the document serialises").into()
}

fn complete(operation: &mut Operation, route: &str) {
    let names = route.split('/').filter_map(|step| step.strip_prefix('{')?.strip_suffix('}'));
    let in_path = names.map(|name| {
        let parameter = ParameterBuilder::new().name(name).parameter_in(ParameterIn::Path);
        parameter.required(Required::True).schema(Some(String::schema())).build().into()
    });
    operation.parameters.get_or_insert_default().splice(..0, in_path);

    let problem = Content::new(Some(Ref::from_schema_name(Problem::name())));
    let failure = ResponseBuilder::new()
        .description("A problem, with a stable `code`")
        .content(Problem::CONTENT_TYPE, problem);
    operation.responses.responses.insert("default".into(), failure.into());
}

/// utoipa describes a flattened `Option` as "its fields, or null", which no object without them fits.
fn mend_optional_parts(schema: &mut RefOr<Schema>) {
    let RefOr::T(Schema::AllOf(whole)) = schema else { return };
    for part in &mut whole.items {
        if let RefOr::T(Schema::OneOf(optional)) = part {
            let fields = optional.items.iter().filter(|item| matches!(item, RefOr::Ref(_)));
            let either = fields.cloned().fold(AnyOfBuilder::new(), AnyOfBuilder::item);
            *part = RefOr::T(Schema::AnyOf(either.item(ObjectBuilder::new()).build()));
        }
    }
}
