/** A field, as /_/describe gives it. */
interface Field {
  name: string;
  type: string;
  sql_type: string;
  key: boolean;
  input: boolean;
  nullable: boolean;
}

/** A pipeline, as /_/describe gives it. */
interface Pipeline {
  name: string;
  kind: "table" | "query" | "command" | "plugin";
  source: string;
  readable: boolean;
  writable: boolean;
  jobs: boolean;
  batch_size: number;
  cache?: "off" | "memory" | "redis";
  cache_hits?: number;
  cache_misses?: number;
  fields: Field[];
}

interface Call {
  method: "GET" | "POST" | "PUT" | "DELETE";
  path: string;
  body?: string;
}

interface Answer {
  /** HTTP's, or 0 if no answer came. */
  code: number;
  /** The Carpool-Status header, or "". */
  status: string;
  text: string;
}

/** A job's ticket, each number as its digits. */
interface Ticket {
  state: "queued" | "running" | "done" | "failed" | "cancelled" | "abandoned";
  position: string | null;
  result: { determinant: string | null; sign: string; log_abs: string | null } | null;
  error: string | null;
}

/** What the page uses of dygraphs. */
declare class Dygraph {
  static PLUGINS: object[];
  static Plugins: { Legend: object };
  constructor(container: HTMLElement, rows: (number | null)[][], options: object);
  updateOptions(options: object): void;
  destroy(): void;
}
