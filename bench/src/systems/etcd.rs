//! etcd with its defaults, over gRPC. The messages hold only the fields that are used here.

use std::net::SocketAddr;

use anyhow::{Context, Result, ensure};
use prost::Message;

use super::{Cluster, Writer, value};
use crate::http::Grpc;
use crate::process::Process;
use crate::rig::Trial;

pub(crate) const NAME: &str = "etcd";

pub(crate) struct Etcd {
    processes: Vec<Process>,
    /// One for each node. Writers share it, as with etcd's own client; that is its fastest way.
    connections: Vec<Grpc>,
}

impl Cluster for Etcd {
    type Writer = KeyWriter;

    async fn start(trial: &Trial<'_>, nodes: usize) -> Result<Self> {
        let addresses = trial.addresses(2 * nodes);
        let (clients, peers) = addresses.split_at(nodes);
        let mut processes = (0..nodes)
            .map(|node| spawn(trial, node, clients, peers))
            .collect::<Result<Vec<_>>>()?;
        let mut connections = Vec::new();
        for (process, &address) in processes.iter_mut().zip(clients) {
            let probe = async || {
                let mut connection = Grpc::open(address).await?;
                range(&mut connection, "any").await?;
                Ok(connection)
            };
            connections.push(process.ready(probe).await?);
        }
        Ok(Self { processes, connections })
    }

    fn processes(&mut self) -> &mut [Process] {
        &mut self.processes
    }

    async fn leader(&self, _: &Trial<'_>) -> Result<usize> {
        for (node, connection) in self.connections.iter().enumerate() {
            let status: StatusResponse =
                connection.clone().call("etcdserverpb.Maintenance/Status", &()).await?;
            if status.header.member_id == status.leader {
                return Ok(node);
            }
        }
        anyhow::bail!("etcd has no leader")
    }

    async fn writer(&self, node: usize, index: usize) -> Result<KeyWriter> {
        let connection = self.connections[node].clone();
        Ok(KeyWriter { connection, key: format!("file-{index}"), revision: 0, commits: 0 })
    }

    async fn verify(&self, node: usize, writer: &KeyWriter) -> Result<()> {
        let found = range(&mut self.connections[node].clone(), &writer.key).await?;
        let found = found.with_context(|| format!("{} is missing", writer.key))?;
        let expected = KeyValue {
            mod_revision: writer.revision,
            version: writer.commits.try_into()?,
            value: value(writer.commits).to_vec(),
        };
        ensure!(found == expected, "{} should be {expected:?}, but is {found:?}", writer.key);
        Ok(())
    }
}

fn spawn(
    trial: &Trial,
    node: usize,
    clients: &[SocketAddr],
    peers: &[SocketAddr],
) -> Result<Process> {
    let name = format!("etcd-{node}");
    let members: Vec<_> =
        peers.iter().enumerate().map(|(node, peer)| format!("etcd-{node}=http://{peer}")).collect();
    let mut command = trial.peer("etcd");
    command.args(["--name", &name, "--initial-cluster", &members.join(",")]).args([
        format!("--listen-client-urls=http://{}", clients[node]),
        format!("--advertise-client-urls=http://{}", clients[node]),
        format!("--listen-peer-urls=http://{}", peers[node]),
        format!("--initial-advertise-peer-urls=http://{}", peers[node]),
    ]);
    Process::start(trial, &name, &mut command)
}

async fn range(connection: &mut Grpc, key: &str) -> Result<Option<KeyValue>> {
    let request = RangeRequest { key: key.to_owned() };
    Ok(connection.call::<RangeResponse>("etcdserverpb.KV/Range", &request).await?.found)
}

pub(crate) struct KeyWriter {
    connection: Grpc,
    key: String,
    /// Of its last write. A missing key has revision 0.
    revision: i64,
    commits: usize,
}

impl Writer for KeyWriter {
    async fn commit(&mut self) -> Result<()> {
        let key = self.key.clone();
        let put = PutRequest { key: key.clone(), value: value(self.commits + 1).to_vec() };
        let request = TxnRequest {
            compare: Compare { target: MOD_REVISION, key, mod_revision: self.revision },
            success: RequestOp { put },
        };
        let reply: TxnResponse = self.connection.call("etcdserverpb.KV/Txn", &request).await?;
        ensure!(reply.succeeded, "the compare-and-swap of {} was refused", self.key);
        self.revision = reply.header.revision;
        self.commits += 1;
        Ok(())
    }
}

const MOD_REVISION: i32 = 2;

/// Tests for equality, which is the default.
#[derive(Message)]
struct Compare {
    #[prost(int32, tag = "2")]
    target: i32,
    #[prost(string, tag = "3")]
    key: String,
    #[prost(int64, required, tag = "6")]
    mod_revision: i64,
}

#[derive(Message)]
struct PutRequest {
    #[prost(string, tag = "1")]
    key: String,
    #[prost(bytes, tag = "2")]
    value: Vec<u8>,
}

#[derive(Message)]
struct RequestOp {
    #[prost(message, required, tag = "2")]
    put: PutRequest,
}

#[derive(Message)]
struct TxnRequest {
    #[prost(message, required, tag = "1")]
    compare: Compare,
    #[prost(message, required, tag = "2")]
    success: RequestOp,
}

#[derive(Message)]
struct Header {
    #[prost(uint64, tag = "2")]
    member_id: u64,
    #[prost(int64, tag = "3")]
    revision: i64,
}

#[derive(Message)]
struct TxnResponse {
    #[prost(message, required, tag = "1")]
    header: Header,
    #[prost(bool, tag = "2")]
    succeeded: bool,
}

#[derive(Message)]
struct RangeRequest {
    #[prost(string, tag = "1")]
    key: String,
}

#[derive(Message, PartialEq)]
struct KeyValue {
    #[prost(int64, tag = "3")]
    mod_revision: i64,
    #[prost(int64, tag = "4")]
    version: i64,
    #[prost(bytes, tag = "5")]
    value: Vec<u8>,
}

#[derive(Message)]
struct RangeResponse {
    #[prost(message, tag = "2")]
    found: Option<KeyValue>,
}

#[derive(Message)]
struct StatusResponse {
    #[prost(message, required, tag = "1")]
    header: Header,
    #[prost(uint64, tag = "4")]
    leader: u64,
}
