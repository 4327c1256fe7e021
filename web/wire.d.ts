// The parts of the REST API's bodies that the app reads. /openapi.json describes them all.

declare namespace Wire {
  interface Me {
    accountId: string;
    name: string;
    homeNamespaceId: string;
    role: "admin" | "user";
    hasPassword: boolean;
    tokenId: string;
  }
  interface Namespace {
    namespaceId: string;
    name: string;
    cursor: string;
  }
  interface Usage {
    size: number;
    quota: number | null;
    available: number | null;
  }

  /** All that a link's visitor learns of an entry. */
  interface Named {
    name: string;
    kind: "file" | "folder" | "symlink" | "mount";
    size: number;
    mtime?: string;
  }
  interface Entry extends Named {
    fileId: string;
    parentId: string;
    path: string;
    changeSeq: number;
    mountedNamespaceId?: string;
    fileVersionId?: string;
    device?: string;
    infection?: string;
    symlinkTarget?: string;
  }
  interface Listing extends Entry {
    children: Entry[];
    nextPage?: string;
  }
  interface PublicListing extends Named {
    children: Named[];
    nextPage?: string;
    pass?: string;
  }
  interface Trashed extends Entry {
    deletedAt: string;
    deletedBy: string;
    expiresAt: string;
  }
  interface Version {
    fileVersionId: string;
    size: number;
    committedAt: string;
    device: string;
  }
  interface Outcome {
    fileId: string;
    path: string;
    conflict: boolean;
  }
  interface Change {
    operation: "create" | "update" | "move" | "delete" | "restore" | "album";
    path: string;
    previousPath?: string;
    entry: Entry;
    conflict: boolean;
  }
  interface Changes {
    changes: Change[];
    nextCursor: string;
    hasMore: boolean;
    snapshotUrl?: string;
  }
  interface Planned {
    failed: number;
    failures: { path: string; detail: string }[];
  }
  interface Rewound extends Planned {
    undoSeq: number;
    counts: Record<string, number>;
    changes: { operation: string; path: string; previousPath?: string }[];
  }
  interface Job {
    jobId: string;
    state: "content" | "entries" | "done" | "failed";
    toNamespaceId: string;
    doneBytes: number;
    totalBytes: number;
    error: { code: string; detail: string } | null;
  }
  interface Hit {
    namespaceId: string;
    fileId: string;
    path: string;
    kind: Named["kind"];
    size: number;
    mtime?: string;
    snippet: string;
    highlights: { start: number; end: number }[];
  }

  type MemberRole = "owner" | "editor" | "viewer";
  interface Member {
    name: string;
    role: MemberRole;
    invited: boolean;
    offered: boolean;
  }
  interface Share extends Member {
    namespaceId: string;
    owner: string;
    ownerDeleted: boolean;
    size: number;
    path: string | null;
  }
  interface Link {
    linkId: string;
    url?: string;
    maker: string;
    state: "active" | "expired" | "dormant";
    fileId?: string;
    path?: string;
    hasPassword: boolean;
    createdAt: string;
    expiresAt?: string;
  }

  interface Photo {
    fileId: string;
    fileVersionId: string;
    name: string;
    size: number;
    takenAt: string;
    width: number;
    height: number;
    video: boolean;
    durationMs: number | null;
    hasPreview: boolean;
    thumbnailUrl: string;
  }
  interface Month {
    month: string;
    photosCount: number;
  }
  interface PhotoIndex {
    version: number;
    photosCount: number;
    clusters: { id: string; from: string; to: string; photosCount: number }[];
    months: Month[];
  }
  interface Album {
    albumId: string;
    name: string;
    memberCount: number;
  }

  interface Token {
    tokenId: string;
    device: string;
    createdAt: string;
    readOnly: boolean;
    namespaceId?: string;
    expiresAt?: string;
  }
  interface Device {
    deviceId: string;
    device: string;
    behind: number;
    reportedAt: string;
  }
  interface Account {
    name: string;
    role: Me["role"];
    createdAt: string;
    disabled: boolean;
    purgeAt?: string;
  }
  interface Quota {
    quota: number | null;
    used: number;
  }
  interface AuditEvent {
    time: string;
    kind: string;
    account: string | null;
    address: string | null;
    action: string;
    detail: string;
    status: number | null;
    count: number;
  }

  type Health = "healthy" | "degraded" | "unavailable";
  interface Node {
    id: string;
    url: string;
    zone: string | null;
    up: boolean;
    leaving: boolean;
  }
  interface Group {
    id: number;
    leader: string | null;
    voters: string[];
    health: Health;
    namespaces: number;
    replicas: { node: string; role: string; lag: number | null }[];
  }
  interface Cluster {
    health: Health;
    nodes: Node[];
    control: Group;
    shards: Group[];
  }
  interface Consumer {
    node: string;
    consumer: string;
    loading: number;
    lagEvents: number;
    lagSeconds: number;
    error: string | null;
  }
  interface Index {
    engine: string;
    rebuilding: boolean;
    consumers: Consumer[];
    generations: { live: boolean; documents: number; deadLetters: number }[];
  }
  interface Lag {
    seconds: number;
    bytes: number;
  }
  type Regions =
    | { paired: false }
    | {
        paired: true;
        name: string;
        epoch: number;
        answering: boolean;
        homeNamespaces: number;
        standbyNamespaces: number;
        peer: { name: string; url: string; reachable: boolean };
        witness?: { url: string; reachable: boolean } | null;
        outbound?: Lag | null;
        inbound?: Lag | null;
      };
}
