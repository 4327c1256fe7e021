//! The cursors that devices report.

use tidemark_protocol::wire;
use tidemark_storage::namespace::Action;

use super::{Access, Result};

/// These change no file, so leave to read is enough.
impl Access {
    pub(crate) async fn report_cursor(&self, report: wire::DeviceReport) -> Result<()> {
        let action = self.asker().report(report, self.caller.token.to_string())?;
        self.scope.propose(action).await.map(drop)
    }

    /// One of the caller's own.
    pub(crate) async fn forget_device(&self, id: String) -> Result<()> {
        let account = self.caller.account.id;
        self.scope.propose(Action::ForgetDevice { account, id }).await.map(drop)
    }
}
