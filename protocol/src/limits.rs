//! The bounds of the API. The manual lists them; a request past one is refused before any work.

pub const CHUNK_BYTES: u32 = 4 << 20;

/// In one file, and in all the ops of one commit: 2 TiB in 4 MiB blocks, about 600 GiB as the
/// chunker cuts.
pub const MANIFEST_CHUNKS: usize = 1 << 19;

pub const FILE_BYTES: u64 = MANIFEST_CHUNKS as u64 * CHUNK_BYTES as u64;

/// A manifest up to this long is kept in its version, and travels with entries and changes.
pub const SHORT_MANIFEST_CHUNKS: usize = 16;

/// Chunks in one page of a long manifest, or of an upload's missing chunks.
pub const PAGE_CHUNKS: usize = 1024;

/// In UTF-16 code units, as Windows and macOS count. Any name that Linux can hold fits.
pub const NAME_LENGTH: usize = 255;

pub const PATH_BYTES: usize = 4096;

pub const SYMLINK_TARGET_BYTES: usize = 4096;

/// Names of accounts, namespaces and devices, in characters.
pub const LABEL_LENGTH: usize = 64;

pub const ACCOUNT_LINKS: usize = 10_000;

pub const ACCOUNT_TOKENS: usize = 10_000;

pub const ACCOUNT_NAMESPACES: usize = 10_000;

/// In characters.
pub const PASSWORD_LENGTH: std::ops::RangeInclusive<usize> = 8..=1024;

/// A request's line and headers, which anyone may send. It holds the longest path, all escaped.
pub const HEAD_BYTES: u32 = 32 << 10;

/// The body of a sign-in, which anyone may send.
pub const SIGN_IN_BYTES: usize = 16 << 10;

/// Of each kind; older ones are dropped.
pub const AUDIT_EVENTS: u64 = 100_000;

/// The slowest that a request's body may come.
pub const BODY_BYTES_PER_SECOND: u32 = 256;

pub const IDEMPOTENCY_KEY_BYTES: usize = 255;

pub const COMMIT_OPS: usize = 1000;

/// Events that one commit may cause, counting the parent folders that it makes.
pub const COMMIT_EVENTS: usize = 20_000;

/// Records that one commit may look up: one for each chunk, and for each op about three for each
/// folder above its entry.
pub const COMMIT_LOOKUPS: usize = 750_000;

/// Chunks in one batch: a query for missing chunks, an upload or a download.
pub const BATCH_CHUNKS: usize = 4096;

/// Content in one batch upload or download.
pub const BATCH_BYTES: u64 = 256 << 20;

/// A JSON body that may hold manifests.
pub const MANIFEST_BODY_BYTES: usize = 64 << 20;

/// Any other JSON body.
pub const JSON_BODY_BYTES: usize = 1 << 20;

/// Changes or children in one reply, unless `limit` says otherwise.
pub const DEFAULT_PAGE_ITEMS: usize = 1000;

/// A larger `limit` is lowered to this.
pub const PAGE_ITEMS: usize = 5000;

/// Namespaces in one long poll.
pub const WAIT_CURSORS: usize = 1000;

/// A longer `wait` is lowered to this.
pub const WAIT_SECONDS: u64 = 300;

/// In one rewind, or one copy.
pub const PLANNED_CHANGES: usize = 2_000_000;

/// Children that a zip is asked for by name.
pub const ZIP_CHOICES: usize = 500;

/// Upload sessions of one namespace that are open and not committed.
pub const OPEN_SESSIONS: u32 = 100_000;

/// A tus upload's `Upload-Metadata`. It holds the longest path.
pub const UPLOAD_METADATA_BYTES: usize = 12 << 10;

/// WebDAV's locks in one namespace, the XML that names one's owner, and the longest that one lasts
/// without a refresh.
pub const LOCKS: usize = 1000;
pub const LOCK_OWNER_BYTES: usize = 1024;
pub const LOCK_TIMEOUT: std::time::Duration = std::time::Duration::from_secs(60 * 60);

/// The XML of dead properties: on one entry, and in one namespace.
pub const ENTRY_PROPERTY_BYTES: usize = 16 << 10;
pub const PROPERTY_BYTES: u64 = 1 << 30;

/// WebDAV's XML bodies: their length, their depth, a name or an XML namespace, an element's
/// attributes, and the properties that one names.
pub const XML_BODY_BYTES: usize = 64 << 10;
pub const XML_DEPTH: usize = 32;
pub const XML_NAME_BYTES: usize = 256;
pub const XML_ATTRIBUTES: usize = 32;
pub const NAMED_PROPERTIES: usize = 100;

/// The names that one PROPFIND asks for, with their XML namespaces.
pub const NAMED_BYTES: usize = 8 << 10;

/// Tokens and tags in one `If` header, and the paths that its lists are about.
pub const IF_TERMS: usize = 100;
pub const IF_PATH_BYTES: usize = 32 << 10;

/// Devices that report their cursors in one namespace.
pub const DEVICES: u32 = 10_000;

/// Named in one namespace's long manifests that were sent and not committed: about 150 MB of state.
pub const STAGED_CHUNKS: u64 = 8 * MANIFEST_CHUNKS as u64;
/// Of one namespace, counting those who are invited and not its owner.
pub const MEMBERS: usize = 1000;
/// Jobs of one account that are under way.
pub const RUNNING_JOBS: usize = 16;
/// Jobs of one account that are remembered.
pub const KEPT_JOBS: usize = 1000;

/// Named checkpoints of one account in one namespace.
pub const CONSUMERS: usize = 32;

/// Hits in one reply, and how far paging goes.
pub const PAGE_HITS: usize = 200;
pub const SEARCH_DEPTH: usize = 10_000;

/// In one replay into the index.
pub const REPLAYED_EVENTS: u64 = 100_000;

/// A cluster of photos holds at most so many, taken within so many days of 24 hours. It holds at least
/// the few, unless it cannot be merged with a neighbour.
pub const CLUSTER_PHOTOS: u32 = 10_000;
pub const CLUSTER_DAYS: i64 = 5;
pub const CLUSTER_FEW: u32 = 10;

/// Photos and clusters that the kept deltas of one timeline name.
pub const KEPT_DELTAS: u64 = 100_000;

/// Clients of one timeline that are remembered. A further one displaces the longest silent.
pub const TIMELINE_CLIENTS: usize = 256;

/// In one namespace.
pub const ALBUMS: u32 = 10_000;

pub const ALBUM_MEMBERS: u32 = 20_000;
