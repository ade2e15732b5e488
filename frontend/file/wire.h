// frontend/file/wire.h: untrusted protobuf bytes to the messages of onnx.proto, and back.
#ifndef TENON_FRONTEND_FILE_WIRE_H
#define TENON_FRONTEND_FILE_WIRE_H

#include <onnx.pb-c.h>

#include "base/text/text.h"

// In a file, and also once each function is spelled out where it is called.
enum { TN_MAX_NODES = 500000 };

typedef struct tn_bytes {
  const uint8_t *data;
  size_t size;
} tn_bytes;

// The message lives in `arena`, and its tensors point into `bytes`. Raises TN_INVALID, with the
// offset of the fault, or TN_UNSUPPORTED past a limit.
void *tn_wire_read(tn_arena *arena, const ProtobufCMessageDescriptor *type, tn_bytes bytes);

// The raw_data of a tensor that tn_wire_read() made.
tn_bytes tn_raw_data(const TnPb__Tensor *tensor);

// Calls `visit` on each message that is a field of this one.
void tn_visit_children(ProtobufCMessage *message, void (*visit)(ProtobufCMessage *, void *),
                       void *state);

void *tn_new_message(tn_arena *arena, const ProtobufCMessageDescriptor *type);
// Here raw_data holds the bytes themselves. Raises TN_UNSUPPORTED past protobuf's 2 GiB.
void tn_wire_write(tn_text *out, const ProtobufCMessage *message);

#endif
