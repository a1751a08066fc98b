package foz;

import com.fasterxml.jackson.databind.ObjectMapper;
import io.apicurio.registry.utils.converter.avro.AvroData;
import java.io.ByteArrayOutputStream;
import java.io.DataOutputStream;
import java.io.IOException;
import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse;
import java.util.HashMap;
import java.util.Map;
import org.apache.avro.generic.GenericDatumWriter;
import org.apache.avro.io.EncoderFactory;
import org.apache.kafka.common.config.ConfigDef;
import org.apache.kafka.connect.data.Schema;
import org.apache.kafka.connect.data.SchemaAndValue;
import org.apache.kafka.connect.errors.DataException;
import org.apache.kafka.connect.storage.Converter;

/** Stands in for Confluent's converter, which is not on Maven Central. Apicurio maps the data, Apache Avro encodes it, and this frames it. */
public class AvroConverter implements Converter {
    private final AvroData data = new AvroData(100);
    private final ObjectMapper json = new ObjectMapper();
    private final Map<org.apache.avro.Schema, Integer> ids = new HashMap<>();
    private String url, suffix;

    @Override
    public void configure(Map<String, ?> settings, boolean isKey) {
        url = (String) settings.get("schema.registry.url");
        suffix = isKey ? "-key" : "-value";
    }

    @Override
    public ConfigDef config() {
        return new ConfigDef();
    }

    @Override
    public byte[] fromConnectData(String topic, Schema schema, Object value) {
        if (value == null) {
            return null;
        }
        var avro = data.fromConnectSchema(schema);
        var out = new ByteArrayOutputStream();
        out.write(0);
        try {
            if (!ids.containsKey(avro)) {
                ids.put(avro, register(topic + suffix, avro));
            }
            new DataOutputStream(out).writeInt(ids.get(avro));
            new GenericDatumWriter<Object>(avro).write(data.fromConnectData(schema, value), EncoderFactory.get().directBinaryEncoder(out, null));
        } catch (IOException | InterruptedException e) {
            throw new DataException(e);
        }
        return out.toByteArray();
    }

    private int register(String subject, org.apache.avro.Schema schema) throws IOException, InterruptedException {
        var body = HttpRequest.BodyPublishers.ofString(json.writeValueAsString(Map.of("schema", schema.toString())));
        var request = HttpRequest.newBuilder(URI.create(url + "/subjects/" + subject + "/versions")).version(HttpClient.Version.HTTP_1_1).POST(body);
        return json.readTree(HttpClient.newHttpClient().send(request.build(), HttpResponse.BodyHandlers.ofString()).body()).get("id").asInt();
    }

    @Override
    public SchemaAndValue toConnectData(String topic, byte[] value) {
        throw new UnsupportedOperationException();
    }
}
