//! Counts bytes on the wire, the same way for every system: as a TCP relay in front of its hub.
//! The extra copy costs time, so no bulk transfer is timed through it.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::Result;
use tokio::io::{self, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio_util::io::InspectReader;

const BUFFER_BYTES: usize = 256 << 10;

pub(crate) struct Meter {
    pub(crate) address: SocketAddr,
    bytes: Arc<AtomicU64>,
    _relay: JoinSet<io::Result<()>>,
}

impl Meter {
    pub(crate) async fn before(hub: SocketAddr) -> Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let (address, bytes) = (listener.local_addr()?, Arc::default());
        let mut relay = JoinSet::new();
        relay.spawn(accept(listener, hub, Arc::clone(&bytes)));
        Ok(Self { address, bytes, _relay: relay })
    }

    /// So far, over all connections and in both directions.
    pub(crate) fn bytes(&self) -> u64 {
        self.bytes.load(Relaxed)
    }
}

async fn accept(listener: TcpListener, hub: SocketAddr, bytes: Arc<AtomicU64>) -> io::Result<()> {
    loop {
        let (device, _) = listener.accept().await?;
        tokio::spawn(relay(device, hub, Arc::clone(&bytes)));
    }
}

async fn relay(mut device: TcpStream, hub: SocketAddr, bytes: Arc<AtomicU64>) -> io::Result<()> {
    let mut hub = TcpStream::connect(hub).await?;
    device.set_nodelay(true)?;
    hub.set_nodelay(true)?;
    let ((from_device, to_device), (from_hub, to_hub)) = (device.split(), hub.split());
    let forward = async |from, mut to: tokio::net::tcp::WriteHalf<'_>| {
        let counted = InspectReader::new(from, |read: &[u8]| {
            bytes.fetch_add(read.len() as u64, Relaxed);
        });
        io::copy_buf(&mut io::BufReader::with_capacity(BUFFER_BYTES, counted), &mut to).await?;
        to.shutdown().await
    };
    tokio::try_join!(forward(from_device, to_hub), forward(from_hub, to_device))?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use tokio::io::AsyncReadExt;

    use super::*;

    #[tokio::test]
    async fn both_directions_count() -> Result<()> {
        let hub = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let meter = Meter::before(hub.local_addr()?).await?;
        let mut device = TcpStream::connect(meter.address).await?;
        let (mut served, _) = hub.accept().await?;
        device.write_u64(7).await?;
        served.write_u16(9).await?;
        assert_eq!((served.read_u64().await?, device.read_u16().await?), (7, 9));
        assert_eq!(meter.bytes(), 10);
        Ok(())
    }
}
