apiVersion: v2
name: freshdex
description: Keeps a Milvus index true to its sources, and tells each reader how true.
type: application
version: 0.1.0
appVersion: "0.1.0"
kubeVersion: ">=1.27.0-0"
keywords: [milvus, rag, search]
annotations:
  licenses: Apache-2.0
