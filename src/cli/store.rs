//! `tidemark admin store`.

use anyhow::Result;
use indicatif::{ProgressBar, ProgressStyle};
use tidemark_client::Client;
use tidemark_protocol::wire::MoveStore;

use super::output::{Output, size};
use crate::aws;

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Move a lone node's content to another store while it runs, so that it can become a cluster
    ///
    /// The AWS_ variables of this command go to the server, which keeps them for the new store. Every
    /// object is read back and compared. If the move stops, run it again: it goes on where it was.
    Move {
        /// s3://bucket/prefix, or file:///folder on the server
        url: String,
    },
}

impl Command {
    pub(super) async fn run(self, client: &Client, out: Output) -> Result<()> {
        let Self::Move { url } = self;
        let aws =
            if url.trim().starts_with("file:") { Default::default() } else { aws::variables() };
        let request = MoveStore { url, aws };
        let style =
            ProgressStyle::with_template("{wide_bar} {bytes} of {total_bytes}, {eta} left")?;
        let bar = ProgressBar::new(0).with_style(style);
        let moved = loop {
            let moved = client.move_store(&request).await?;
            if moved.done {
                break moved;
            }
            bar.set_length(moved.total_bytes);
            bar.set_position(moved.verified_bytes);
        };
        bar.finish_and_clear();
        let lines = [
            format!(
                "Verified {} objects, {} ({} uploaded).",
                moved.verified_objects,
                size(moved.verified_bytes),
                size(moved.uploaded_bytes)
            ),
            format!("The server now keeps its content at {}, also after a restart.", request.url),
            "The old store is no longer used, and you may delete it.".to_owned(),
        ];
        out.result(&moved, lines)
    }
}
