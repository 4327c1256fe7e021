//! `tidemark namespace`.

use anyhow::Result;
use tidemark_protocol::Case;
use tidemark_protocol::wire::{Namespace, Namespaces, NewNamespace};

use super::connection;
use super::output::{Output, size, table};

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Make a namespace
    Add {
        name: String,
        /// Tell names such as Makefile and makefile apart
        #[arg(long)]
        case_sensitive: bool,
    },
    /// List your namespaces
    List,
}

impl Command {
    pub(super) async fn run(self, out: Output) -> Result<()> {
        let client = connection::client()?;
        match self {
            Self::Add { name, case_sensitive } => {
                let case = if case_sensitive { Case::Sensitive } else { Case::Insensitive };
                let new = NewNamespace { name, case, idempotency_key: None };
                let made = client.create_namespace(new).await?;
                out.result(&made, [format!("Made {} ({})", made.name, made.namespace_id)])
            }
            Self::List => {
                let namespaces = client.namespaces().await?;
                let row =
                    |it: &Namespace| [it.namespace_id.to_string(), size(it.size), it.name.clone()];
                let lines = table(["ID", "SIZE", "NAME"], namespaces.iter().map(row));
                out.result(&Namespaces { namespaces, next_page: None }, lines)
            }
        }
    }
}
