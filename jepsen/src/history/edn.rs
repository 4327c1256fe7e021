//! Events as EDN, which Jepsen's tools read.

use serde_json::Value;

/// The fields whose text is a keyword there.
const KEYWORDS: [&str; 4] = ["type", "f", "process", "workload"];

pub(super) fn event(event: &Value) -> String {
    render(event, &KEYWORDS)
}

fn render(value: &Value, keywords: &[&str]) -> String {
    match value {
        Value::Null => "nil".to_owned(),
        Value::Array(items) => {
            let items: Vec<_> = items.iter().map(|item| render(item, &[])).collect();
            format!("[{}]", items.join(" "))
        }
        Value::Object(fields) => {
            let field = |(key, value): (&String, &Value)| match value {
                Value::String(word) if keywords.contains(&&**key) => format!(":{key} :{word}"),
                _ if key.chars().all(char::is_alphabetic) => {
                    format!(":{key} {}", render(value, &[]))
                }
                _ => format!("{} {}", Value::from(&**key), render(value, &[])),
            };
            format!("{{{}}}", fields.iter().map(field).collect::<Vec<_>>().join(", "))
        }
        scalar => scalar.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    #[test]
    fn an_event_has_keywords_where_jepsen_expects_them() {
        let event = json!({"f": "cas", "process": 3, "type": "ok", "value": [null, {"a/b": "\"", "f": "x"}]});
        let edn = r#"{:f :cas, :process 3, :type :ok, :value [nil {"a/b" "\"", :f "x"}]}"#;
        assert_eq!(super::event(&event), edn);
    }
}
