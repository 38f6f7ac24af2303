/* The SSE instructions on whole vectors, as encoding.h names them. */
#ifndef VM_ARCH_X86_64_BASELINE_SSE_H
#define VM_ARCH_X86_64_BASELINE_SSE_H

#include "vm/arch/x86_64/baseline/encoding.h"

#define SSE(opcode) (MAP_0F | (opcode))
#define SSE2(opcode) (PREFIX_66 | MAP_0F | (opcode))
#define SSE4(opcode) (PREFIX_66 | MAP_0F38 | (opcode))
#define SSE4_IMMEDIATE(opcode) (PREFIX_66 | MAP_0F3A | (opcode))

/* clang-format off */
enum {
    DOUBLE = PREFIX_66, /* turns one of the `ps` into its `pd` */
    MOVAPS = SSE(0x28), MOVMSKPS = SSE(0x50), SQRTPS = SSE(0x51), ADDPS = SSE(0x58),
    MULPS = SSE(0x59), SUBPS = SSE(0x5c), MINPS = SSE(0x5d), DIVPS = SSE(0x5e), MAXPS = SSE(0x5f),
    CMPPS = SSE(0xc2), SHUFPS = SSE(0xc6), MOVLHPS = SSE(0x16), MOVSD = PREFIX_F2 | SSE(0x10),
    ROUNDPS = SSE4_IMMEDIATE(0x08), ROUNDPD = SSE4_IMMEDIATE(0x09),

    CVTPS2PD = SSE(0x5a), CVTPD2PS = SSE2(0x5a), CVTDQ2PS = SSE(0x5b), CVTTPD2DQ = SSE2(0xe6),
    CVTTPS2DQ = PREFIX_F3 | SSE(0x5b), CVTDQ2PD = PREFIX_F3 | SSE(0xe6),

    PAND = SSE2(0xdb), PANDN = SSE2(0xdf), POR = SSE2(0xeb), PXOR = SSE2(0xef), PTEST = SSE4(0x17),
    MOVD = SSE2(0x6e), PMOVMSKB = SSE2(0xd7), PSHUFB = SSE4(0x00), PSHUFD = SSE2(0x70),
    PEXTRB = SSE4_IMMEDIATE(0x14), PEXTRW = SSE4_IMMEDIATE(0x15), PEXTRD = SSE4_IMMEDIATE(0x16),
    PINSRB = SSE4_IMMEDIATE(0x20), PINSRW = SSE2(0xc4), PINSRD = SSE4_IMMEDIATE(0x22),
    INSERTPS = SSE4_IMMEDIATE(0x21),

    PADDB = SSE2(0xfc), PADDW = SSE2(0xfd), PADDD = SSE2(0xfe), PADDQ = SSE2(0xd4),
    PSUBB = SSE2(0xf8), PSUBW = SSE2(0xf9), PSUBD = SSE2(0xfa), PSUBQ = SSE2(0xfb),
    PCMPEQB = SSE2(0x74), PCMPEQW = SSE2(0x75), PCMPEQD = SSE2(0x76), PCMPEQQ = SSE4(0x29),
    PCMPGTB = SSE2(0x64), PCMPGTW = SSE2(0x65), PCMPGTD = SSE2(0x66), PCMPGTQ = SSE4(0x37),
    PABSB = SSE4(0x1c), PABSW = SSE4(0x1d), PABSD = SSE4(0x1e),
    PMINSB = SSE4(0x38), PMINSW = SSE2(0xea), PMINSD = SSE4(0x39),
    PMINUB = SSE2(0xda), PMINUW = SSE4(0x3a), PMINUD = SSE4(0x3b),
    PMAXSB = SSE4(0x3c), PMAXSW = SSE2(0xee), PMAXSD = SSE4(0x3d),
    PMAXUB = SSE2(0xde), PMAXUW = SSE4(0x3e), PMAXUD = SSE4(0x3f),
    PADDSB = SSE2(0xec), PADDSW = SSE2(0xed), PADDUSB = SSE2(0xdc), PADDUSW = SSE2(0xdd),
    PSUBSB = SSE2(0xe8), PSUBSW = SSE2(0xe9), PSUBUSB = SSE2(0xd8), PSUBUSW = SSE2(0xd9),
    PAVGB = SSE2(0xe0), PAVGW = SSE2(0xe3),
    PMULLW = SSE2(0xd5), PMULLD = SSE4(0x40), PMULDQ = SSE4(0x28), PMULUDQ = SSE2(0xf4),
    PMULHRSW = SSE4(0x0b), PMADDWD = SSE2(0xf5), PMADDUBSW = SSE4(0x04),

    PACKSSWB = SSE2(0x63), PACKUSWB = SSE2(0x67), PACKSSDW = SSE2(0x6b), PACKUSDW = SSE4(0x2b),
    PMOVSXBW = SSE4(0x20), PMOVSXWD = SSE4(0x23), PMOVSXDQ = SSE4(0x25),
    PMOVZXBW = SSE4(0x30), PMOVZXWD = SSE4(0x33), PMOVZXDQ = SSE4(0x35),

    PSRLW = SSE2(0xd1), PSRLD = SSE2(0xd2), PSRLQ = SSE2(0xd3), PSRAW = SSE2(0xe1),
    PSRAD = SSE2(0xe2), PSLLW = SSE2(0xf1), PSLLD = SSE2(0xf2), PSLLQ = SSE2(0xf3),
    /* By a constant, with one of the extensions below. */
    SHIFT_W = SSE2(0x71), SHIFT_D = SSE2(0x72), SHIFT_Q = SSE2(0x73),
};
/* clang-format on */

enum {
    RIGHT = 2,
    SIGNED = 4,
    LEFT = 6
};
/* The immediates of CMPPS. */
enum {
    EQUAL,
    LESS,
    AT_MOST,
    UNORDERED,
    UNEQUAL
};

#endif
