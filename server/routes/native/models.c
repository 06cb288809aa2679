/* GET /models: what is served, and how. */
#include "server/routes/native/listing.h"
#include "server/routes/routes.h"

void route_models(struct service *service, struct connection *connection,
                  const struct http_request *request) {
    (void)request;
    struct error error;
    if (service_check_started(service, &error) != ST_OK)
        connection_reply_error(connection, &error);
    else
        connection_reply(connection, listing_response(service, NULL, NULL));
}
