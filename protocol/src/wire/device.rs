use crate::{AccountId, Cursor, Time};

json! {
    /// `POST /v1/namespaces/{ns}/devices`: the caller has applied every change up to a cursor.
    pub struct DeviceReport {
        /// Tells apart the readers that share a token. The token's id by default.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub device_id: Option<String>,
        /// The token's name by default.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub device: Option<String>,
        pub cursor: Cursor,
    }

    pub struct Device {
        pub device_id: String,
        pub device: String,
        pub account_id: AccountId,
        pub cursor: Cursor,
        /// How many changes came after the cursor.
        pub behind: u64,
        pub reported_at: Time,
    }

    /// `GET /v1/namespaces/{ns}/devices`, with `page` and `limit`.
    pub struct Devices {
        pub devices: Vec<Device>,
        /// Pass as `page` for the rest.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub next_page: Option<String>,
    }
}
