/* More models, as users write them. models_peer.py defines each by its PyTorch form. */
#ifndef BENCH_USERS_MODELS_H
#define BENCH_USERS_MODELS_H

#include "models.h"

void build_resnet(model *m);
void build_mobilenet(model *m);
void build_tcn(model *m);
void build_lstm(model *m);
void build_llama(model *m);
void build_pinn(model *m);
void build_vae(model *m);
void build_recommender(model *m);
void build_online(model *m);
void build_narrow_mlp(model *m); /* has no peer */

#endif
