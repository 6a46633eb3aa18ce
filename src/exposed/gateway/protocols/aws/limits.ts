const MIB = 1024 * 1024;

/** A body that must be read whole to be signed, which is any outside S3. A model call may be as large. */
export const MAX_BODY_BYTES = 32 * MIB;
/** A form is parsed, which takes many times its bytes. */
export const MAX_FORM_BYTES = 2 * MIB;
export const MAX_PARAMETERS = 10_000;
/** One signed chunk of an upload. The SDKs send at most half as much. */
export const MAX_CHUNK_BYTES = MIB / 4;
/** A chunk's head, or a trailer. */
export const MAX_LINE_BYTES = 1024;
export const MAX_TRAILER_LINES = 8;
/** One frame of an event stream. It is AWS's own limit, with room for the headers. */
export const MAX_FRAME_BYTES = 25 * MIB;
/** An error of S3's, which may quote the request's headers several times. */
export const MAX_ERROR_BYTES = MIB;
