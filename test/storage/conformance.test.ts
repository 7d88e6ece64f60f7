import { openLmdbStore } from '../../src/storage/lmdb/lmdb-store.js';
import { MemoryStore } from '../../src/storage/memory-store.js';
import { temporaryFolder } from '../support/folder.js';
import { describeStore } from './conformance.js';

describeStore('memory', async () => new MemoryStore());
describeStore('lmdb', () => openLmdbStore(temporaryFolder()));
