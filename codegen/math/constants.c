// Written by derive.py; do not edit.
#include "codegen/math/constants.h"

const tn_math_constants tn_f32_constants = {
    .ln2 = {0x1.62e4p-1, 0x1.7f7d1cp-20},
    .quarter_pi = {0x1.921fb6p-1, -0x1.777a5cp-26},
    // Relative error 2^-26.1
    .exp = {5, {0x1.6b635cp-10, 0x1.1228e8p-7, 0x1.555724p-5, 0x1.5554aep-3, 0x1.fffffep-2}},
    // Relative error 2^-30.8
    .coth = {2, {-0x1.6a8732p-9, 0x1.555512p-3}},
    // Relative error 2^-30.1
    .log = {3, {0x1.320564p-2, 0x1.995d44p-2, 0x1.55557cp-1}},
    // Relative error 2^-27.8
    .sin = {3, {-0x1.992bd2p-13, 0x1.1106e4p-7, -0x1.555544p-3}},
    // Relative error 2^-33.0
    .cos = {4, {0x1.99e818p-16, -0x1.6c0c28p-10, 0x1.55554ap-5, -0x1.p-1}},
    // Relative error 2^-30.3
    .atan = {5, {-0x1.f005ap-5, 0x1.b18498p-4, -0x1.23ad72p-3, 0x1.99912p-3, -0x1.555548p-2}},
    // Relative error 2^-26.7
    .erf_slope = {10,
                  {0x1.bc4bfcp-27, -0x1.01a0fp-23, 0x1.f82618p-20, 0x1.e2d1b4p-18, 0x1.2d1736p-13,
                   0x1.6ab96p-10, 0x1.9e83cp-7, 0x1.498f0ap-4, 0x1.5e6f8cp-2, 0x1.06eba8p-3}},
};

const tn_math_constants tn_f64_constants = {
    .ln2 = {0x1.62e42fefa4p-1, -0x1.8432a1b0e2634p-43},
    .quarter_pi = {0x1.921fb54442d18p-1, 0x1.1a62633145c07p-55},
    // Relative error 2^-61.5
    .exp = {11,
            {0x1.1f107d14a1626p-29, 0x1.af5f5e1bfc32ap-26, 0x1.27e51969ca95fp-22,
             0x1.71ddf7f822582p-19, 0x1.a01a018b482d1p-16, 0x1.a01a01b00a52p-13,
             0x1.6c16c16c1b327p-10, 0x1.111111110f64bp-7, 0x1.555555555554cp-5,
             0x1.5555555555559p-3, 0x1.p-1}},
    // Relative error 2^-62.2
    .coth = {5,
             {0x1.634403916553ep-25, -0x1.bbd39e53053f6p-20, 0x1.1566aabafdb1fp-14,
              -0x1.6c16c16bd7f03p-9, 0x1.555555555552bp-3}},
    // Relative error 2^-59.4
    .log = {7,
            {0x1.2f1db2c574a16p-3, 0x1.399f4f767d634p-3, 0x1.7466572ea15f4p-3, 0x1.c71c51900ef42p-3,
             0x1.249249428d962p-2, 0x1.999999997f1bp-2, 0x1.5555555555595p-1}},
    // Relative error 2^-57.9
    .sin = {6,
            {0x1.5d8d16251620fp-33, -0x1.ae5e50f2faccp-26, 0x1.71de355b2533p-19,
             -0x1.a01a019bee91cp-13, 0x1.111111110f74bp-7, -0x1.5555555555548p-3}},
    // Relative error 2^-63.8
    .cos = {7,
            {-0x1.8f9e6ce6e6ep-37, 0x1.1ee9cb18b1596p-29, -0x1.27e4f7d6eb822p-22,
             0x1.a01a019c666fap-16, -0x1.6c16c16c14e3dp-10, 0x1.555555555554ap-5, -0x1.p-1}},
    // Relative error 2^-59.3
    .atan = {11,
             {-0x1.243a92bcc3ebbp-6, 0x1.3747e35ca86f8p-5, -0x1.9c998e73fd449p-5,
              0x1.df023e52b9dfbp-5, -0x1.10eacb3043a5dp-4, 0x1.3b110373ab256p-4,
              -0x1.745cf796540fbp-4, 0x1.c71c70da11db4p-4, -0x1.249249228c5f9p-3,
              0x1.999999999529ep-3, -0x1.555555555553ap-2}},
    // Relative error 2^-56.1
    .erfc_log = {25, {0x1.5f54622c9ebcdp-51,  -0x1.159c8bb4d6db8p-45, 0x1.99233a735225fp-41,
                      -0x1.754e517b0076bp-37, 0x1.d7ce38af54fa1p-34,  -0x1.b4fbfee2f06fep-31,
                      0x1.311f9de78517ep-28,  -0x1.4363389352dd4p-26, 0x1.fcdac56bfdefcp-25,
                      -0x1.0e99fa6bd584dp-23, 0x1.c97619be0ffadp-24,  0x1.9cb6eb397c19fp-22,
                      -0x1.e3ae7ac4a4cb5p-20, 0x1.84a66669d5558p-19,  0x1.c2d9e3ae0ac0ep-19,
                      -0x1.f22ec4d5cf75fp-16, 0x1.0e70131c7a15fp-14,  0x1.b24260e30d7cp-16,
                      -0x1.35658006b5756p-11, 0x1.bca680665f144p-10,  -0x1.b6b690957d0f1p-13,
                      -0x1.396685931cbe5p-6,  0x1.a4f4e2a1b0079p-4,   0x1.45f306dc9c8aap-1,
                      0x1.06eba8214db68p-3}},
    // Relative error 2^-73.2
    .log_tail = {8,
                 {0x1.eb881e150d828p-4, 0x1.de241acd9f962p-4, 0x1.11211e6a3822cp-3,
                  0x1.3b135fb98c667p-3, 0x1.745d183ecbbdp-3, 0x1.c71c71c562ddfp-3,
                  0x1.2492492493157p-2, 0x1.9999999999995p-2}},
};

const tn_piecewise tn_erf_pieces = {
    0.265625,
    {{0x1.dc603ap-4, -0x1.5946fp-10, -0x1.81013p-2, -0x1.7cd12ap-18, 0x1.20dd76p+0, 0x0.p+0},
     {0x1.3701dap-4, 0x1.0e18dcp-3, -0x1.3444bep-2, -0x1.1e003p-2, 0x1.0d2fa6p+0, 0x1.2bd9dap-2},
     {-0x1.efc462p-10, 0x1.755b34p-3, -0x1.f9ffa2p-4, -0x1.cee3f6p-2, 0x1.b3aafcp-1, 0x1.1855a6p-1},
     {-0x1.e73f58p-5, 0x1.189c0cp-3, 0x1.b8e164p-5, -0x1.e7fp-2, 0x1.32281ep-1, 0x1.7b0058p-1},
     {-0x1.0d7456p-4, 0x1.8babaap-5, 0x1.395144p-3, -0x1.8d0482p-2, 0x1.75a91cp-2, 0x1.bbef1p-1},
     {-0x1.2e4d5p-5, -0x1.6be744p-6, 0x1.4db2f4p-3, -0x1.06fc9ap-2, 0x1.8c0732p-3, 0x1.e11a3ep-1},
     {-0x1.513d8cp-8, -0x1.903f3ap-5, 0x1.efba3ap-4, -0x1.2274ecp-3, 0x1.6c7e64p-4, 0x1.f39bc2p-1},
     {0x1.655062p-7, -0x1.5ea58ap-5, 0x1.1f2cdep-4, -0x1.0edbcap-4, 0x1.2351c2p-5, 0x1.fb9f6p-1},
     {0x1.978b0ep-7, -0x1.ae622ap-6, 0x1.0ea58cp-5, -0x1.adb418p-6, 0x1.94624cp-7, 0x1.fea422p-1},
     {0x1.08813cp-7, -0x1.94a724p-7, 0x1.a7af36p-7, -0x1.23798ep-7, 0x1.e7744ap-9, 0x1.ffa14ap-1},
     {0x1.f63bb8p-9, -0x1.469402p-8, 0x1.16be6ep-8, -0x1.52637p-9, 0x1.fe41dcp-11, 0x1.ffe96ap-1},
     {0x1.77210ap-10, -0x1.9e1092p-10, 0x1.36a13cp-10, -0x1.524988p-11, 0x1.cfd4cep-13,
      0x1.fffb4ap-1},
     {0x1.c77e9cp-12, -0x1.f280ccp-12, 0x1.26af26p-12, -0x1.20a5c4p-13, 0x1.6e23bp-15,
      0x1.ffff24p-1},
     {0x1.c9b1eap-14, 0x1.b0b19ap-13, 0x1.ddb5bp-15, -0x1.0fe26p-15, 0x1.f5f89ap-18, 0x1.ffffdep-1},
     {0x1.80dba4p-16, 0x1.fff026p-13, 0x1.4bb99ap-17, -0x1.4ccbfcp-17, 0x1.2acfb2p-20,
      0x1.fffffcp-1},
     {0x0.p+0, 0x0.p+0, 0x0.p+0, 0x0.p+0, 0x0.p+0, 0x1.p+0}}};

const double tn_half_pi_parts[] = {0x1.921fb544p+0, 0x1.0b4611a6p-34, 0x1.3198a2ep-69,
                                   0x1.b839a252049c1p-104};

const int32_t tn_two_over_pi_digits[] = {
    0xa2f983, 0x6e4e44, 0x1529fc, 0x2757d1, 0xf534dd, 0xc0db62, 0x95993c, 0x439041, 0xfe5163,
    0xabdebb, 0xc561b7, 0x246e3a, 0x424dd2, 0xe00649, 0x2eea09, 0xd1921c, 0xfe1deb, 0x1cb129,
    0xa73ee8, 0x8235f5, 0x2ebb44, 0x84e99c, 0x7026b4, 0x5f7e41, 0x3991d6, 0x398353, 0x39f49c,
    0x845f8b, 0xbdf928, 0x3b1ff8, 0x97ffde, 0x05980f, 0xef2f11, 0x8b5a0a, 0x6d1f6d, 0x367ecf,
    0x27cb09, 0xb74f46, 0x3f669e, 0x5fea2d, 0x7527ba, 0xc7ebe5, 0xf17b3d, 0x0739f7, 0x8a5292,
    0xea6bfb, 0x5fb11f, 0x8d5d08, 0x560330};
