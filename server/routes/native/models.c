/* GET /models: what is served, and how. */
#include "server/routes/native/listing.h"
#include "server/routes/routes.h"

void route_models(struct service *service, struct request *request) {
    struct error error;
    if (service_check_started(service, &error) != ST_OK)
        request_fail(request, &error);
    else
        request_reply(request, listing_response(service, NULL, NULL));
}
