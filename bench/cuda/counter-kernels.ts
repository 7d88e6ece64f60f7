// The least that a stateful message can cost: one lane adds to an actor's counter and writes the reply to the host.
// Each 8-byte word in host memory holds 4 bytes of data and, above them, a sequence number, so no fence is needed.

/** The request is at byte 0. The reply has a cache line of its own. */
export const REPLY_BYTE = 256;

const kernel = (third: string, fourth: string, body: string): string => `.version 6.0
.target sm_70
.address_size 64
.visible .entry main(.param .b64 counters, .param .b64 host, .param .b64 ${third}, .param .b64 ${fourth}) .maxntid 1 {
  .reg .pred %p<1>;
  .reg .b32 %count<1>;
  .reg .b64 %counters<1>;
  .reg .b64 %host<1>;
  .reg .b64 %key<1>;
  .reg .b64 %sequence<1>;
  .reg .b64 %last<1>;
  .reg .b64 %deadline<1>;
  .reg .b64 %t<2>;
  ld.param.b64 %counters0, [counters];
  cvta.to.global.u64 %counters0, %counters0;
  ld.param.b64 %host0, [host];
  cvta.to.global.u64 %host0, %host0;
  ${body}
  ret;
}
`;

const BUMP = `
  shl.b64 %t0, %key0, 2;
  add.s64 %t0, %counters0, %t0;
  ld.global.u32 %count0, [%t0];
  add.s32 %count0, %count0, 1;
  st.global.u32 [%t0], %count0;
  cvt.u64.u32 %t0, %count0;
  shl.b64 %t1, %sequence0, 32;
  or.b64 %t0, %t0, %t1;
  st.relaxed.sys.global.u64 [%host0+${REPLY_BYTE}], %t0;`;

/** Answers the one message in its arguments. */
export const ONE_MESSAGE_PTX = kernel(
  'key',
  'sequence',
  `ld.param.b64 %key0, [key];
  ld.param.b64 %sequence0, [sequence];
  ${BUMP}`,
);

/** Answers the messages numbered from 1 to `last`, and gives up waiting for them after `limitMs`. */
export const RING_PTX = kernel(
  'last',
  'limitMs',
  `ld.param.b64 %last0, [last];
  ld.param.b64 %t0, [limitMs];
  mul.lo.s64 %t0, %t0, 1000000;
  mov.u64 %deadline0, %globaltimer;
  add.s64 %deadline0, %deadline0, %t0;
  mov.b64 %sequence0, 1;
poll:
  ld.relaxed.sys.global.u64 %t0, [%host0];
  shr.u64 %t1, %t0, 32;
  setp.eq.b64 %p0, %t1, %sequence0;
  @%p0 bra serve;
  mov.u64 %t0, %globaltimer;
  setp.lt.u64 %p0, %t0, %deadline0;
  @%p0 bra poll;
  ret;
serve:
  and.b64 %key0, %t0, 4294967295;
  ${BUMP}
  add.s64 %sequence0, %sequence0, 1;
  setp.le.u64 %p0, %sequence0, %last0;
  @%p0 bra poll;`,
);
