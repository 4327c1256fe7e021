//! One HTTP connection with no pool, retries or redirects: it costs little, and hides no error.

use std::net::SocketAddr;

use anyhow::{Result, bail};
use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::client::conn::{http1, http2};
use hyper::header::{AUTHORIZATION, CONTENT_TYPE, HOST, HeaderValue};
use hyper::{HeaderMap, Method, Request, Response};
use hyper_util::rt::{TokioExecutor, TokioIo};
use prost::Message;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::net::TcpStream;

async fn connect(address: SocketAddr) -> Result<TokioIo<TcpStream>> {
    let stream = TcpStream::connect(address).await?;
    stream.set_nodelay(true)?;
    Ok(TokioIo::new(stream))
}

/// HTTP/1.1. A status other than success is an error.
pub(crate) struct Rest {
    sender: http1::SendRequest<Full<Bytes>>,
    headers: HeaderMap,
}

impl Rest {
    pub(crate) async fn open(address: SocketAddr, token: Option<&str>) -> Result<Self> {
        let (sender, connection) = http1::handshake(connect(address).await?).await?;
        tokio::spawn(connection);
        let mut headers = HeaderMap::from_iter([(HOST, address.to_string().try_into()?)]);
        if let Some(token) = token {
            headers.insert(AUTHORIZATION, format!("Bearer {token}").try_into()?);
        }
        Ok(Self { sender, headers })
    }

    pub(crate) fn with_header(mut self, name: &'static str, value: &'static str) -> Self {
        self.headers.insert(name, HeaderValue::from_static(value));
        self
    }

    pub(crate) async fn get<T: DeserializeOwned>(&mut self, route: &str) -> Result<T> {
        Ok(serde_json::from_slice(&self.bytes(route).await?)?)
    }

    pub(crate) async fn bytes(&mut self, route: &str) -> Result<Bytes> {
        Ok(self.download(route).await?.collect().await?.to_bytes())
    }

    pub(crate) async fn download(&mut self, route: &str) -> Result<Incoming> {
        self.send(Method::GET, route, None).await
    }

    pub(crate) async fn post(&mut self, route: &str, json: String) -> Result<Bytes> {
        let reply = self.send(Method::POST, route, Some(("application/json", json.into()))).await?;
        Ok(reply.collect().await?.to_bytes())
    }

    pub(crate) async fn call<T: DeserializeOwned>(
        &mut self,
        route: &str,
        json: Value,
    ) -> Result<T> {
        Ok(serde_json::from_slice(&self.post(route, json.to_string()).await?)?)
    }

    pub(crate) async fn put_json(&mut self, route: &str, json: Value) -> Result<()> {
        let body = Some(("application/json", json.to_string().into()));
        self.send(Method::PUT, route, body).await?.collect().await?;
        Ok(())
    }

    pub(crate) async fn post_bytes(&mut self, route: &str, content: Bytes) -> Result<()> {
        self.send_bytes(Method::POST, route, content).await
    }

    pub(crate) async fn put(&mut self, route: &str, content: Bytes) -> Result<()> {
        self.send_bytes(Method::PUT, route, content).await
    }

    async fn send_bytes(&mut self, method: Method, route: &str, content: Bytes) -> Result<()> {
        let body = Some(("application/octet-stream", content));
        self.send(method, route, body).await?.collect().await?;
        Ok(())
    }

    async fn send(
        &mut self,
        method: Method,
        route: &str,
        body: Option<(&'static str, Bytes)>,
    ) -> Result<Incoming> {
        let mut request = Request::builder().method(&method).uri(route).body(Full::default())?;
        *request.headers_mut() = self.headers.clone();
        if let Some((content_type, bytes)) = body {
            request.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
            *request.body_mut() = Full::new(bytes);
        }
        self.sender.ready().await?;
        let (head, body) = self.sender.send_request(request).await?.into_parts();
        if !head.status.is_success() {
            let body = body.collect().await?.to_bytes();
            bail!("{method} {route} gave {}: {}", head.status, String::from_utf8_lossy(&body));
        }
        Ok(body)
    }
}

/// Unary gRPC calls. Clones share the connection.
#[derive(Clone)]
pub(crate) struct Grpc {
    sender: http2::SendRequest<Full<Bytes>>,
    address: SocketAddr,
}

/// A flag for compression, and the message's length.
const GRPC_PREFIX_BYTES: usize = 5;

impl Grpc {
    pub(crate) async fn open(address: SocketAddr) -> Result<Self> {
        let stream = connect(address).await?;
        let (sender, connection) = http2::handshake(TokioExecutor::new(), stream).await?;
        tokio::spawn(connection);
        Ok(Self { sender, address })
    }

    pub(crate) async fn call<T: Message + Default>(
        &mut self,
        method: &str,
        message: &impl Message,
    ) -> Result<T> {
        let length = message.encoded_len();
        let mut frame = Vec::with_capacity(GRPC_PREFIX_BYTES + length);
        frame.push(0);
        frame.extend(u32::try_from(length)?.to_be_bytes());
        message.encode(&mut frame)?;
        let request = Request::post(format!("http://{}/{method}", self.address))
            .header(CONTENT_TYPE, HeaderValue::from_static("application/grpc"))
            .header("te", HeaderValue::from_static("trailers"))
            .body(Full::from(frame))?;
        self.sender.ready().await?;
        decode_grpc(self.sender.send_request(request).await?).await
    }
}

async fn decode_grpc<T: Message + Default>(reply: Response<Incoming>) -> Result<T> {
    let (head, body) = reply.into_parts();
    let body = body.collect().await?;
    // A refusal with no body has its status in the headers.
    let status = body.trailers().unwrap_or(&head.headers);
    if status.get("grpc-status").is_none_or(|code| code != "0") {
        bail!("a gRPC call failed: {status:?}");
    }
    Ok(T::decode(body.to_bytes().get(GRPC_PREFIX_BYTES..).unwrap_or_default())?)
}
